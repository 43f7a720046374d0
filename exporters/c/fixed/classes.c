static size_t best_but(const int32_t *scores, size_t left_out)
{
    size_t best = left_out == 0;
    for (size_t c = 0; c < N_OUTPUTS; c++)
        if (c != left_out && scores[c] > scores[best]) best = c;
    return best;
}

/* Turns scores into probabilities, and returns the class. */
static int apply_link(int32_t *values)
{
    const size_t best = best_but(values, N_OUTPUTS);
    const int32_t best_score = values[best];
#ifdef THRESHOLD
    const size_t best_other = best_but(values, THRESHOLD_CLASS);
#endif
    for (size_t c = 0; c < N_OUTPUTS; c++) values[c] = times(values[c] - best_score, LINK_GAIN);
    softmax(values, N_OUTPUTS);
#ifdef THRESHOLD
    return values[THRESHOLD_CLASS] >= THRESHOLD ? THRESHOLD_CLASS : (int)best_other;
#else
    return (int)best;
#endif
}
