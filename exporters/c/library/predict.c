static int refuse(output_t *out)
{
    for (size_t c = 0; c < N_OUTPUTS; c++) out[c] = NO_ANSWER;
    return -1;
}

/* Sets the outputs for the scores sums / total, and returns the class. */
static int decide(const real *sums, real total, output_t *out)
{
    link_t scores[N_OUTPUTS];
    size_t best = 0;
    for (size_t c = 0; c < N_OUTPUTS; c++) scores[c] = (link_t)(sums[c] / total) * LINK_GAIN(c);
    apply_link(scores, out);
#ifdef THRESHOLD
    if (out[THRESHOLD_CLASS] >= THRESHOLD) return THRESHOLD_CLASS;
    best = THRESHOLD_CLASS == 0 ? 1 : 0;
    for (size_t c = 0; c < N_OUTPUTS; c++) best = c != THRESHOLD_CLASS && out[c] > out[best] ? c : best;
#elif IS_CLASSIFIER
    for (size_t c = 0; c < N_OUTPUTS; c++) best = out[c] > out[best] ? c : best;
#endif
    return (int)best;
}

int PREDICT(const input_t *x, output_t *out)
{
    real z[N_FEATURES], sums[N_OUTPUTS] = {0};
    if (!read_features(x, z, REACH)) return refuse(out);
    const real total = add_rules(z, sums);
    return decide(sums, total, out);
}
