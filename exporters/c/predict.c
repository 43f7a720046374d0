int PREDICT(const input_t *x, output_t *out)
{
    real z[N_FEATURES], scores[N_OUTPUTS] = {0}, total;
    size_t c, best = 0;
    if (!read_features(x, z)) {
        for (c = 0; c < N_OUTPUTS; c++) out[c] = (output_t)NAN;
        return -1;
    }
    total = add_rules(z, scores);
    for (c = 0; c < N_OUTPUTS; c++) scores[c] /= total;

#if defined(TARGET_SCALE)
    out[0] = (output_t)scores[0] * TARGET_SCALE + TARGET_OFFSET;
#elif defined(SHARPNESS)
    {
        real top = scores[0];
        for (c = 0; c < N_OUTPUTS; c++) top = scores[c] > top ? scores[c] : top;
        total = 0;
        for (c = 0; c < N_OUTPUTS; c++) total += scores[c] = power_of_two((scores[c] - top) * SHARPNESS);
        for (c = 0; c < N_OUTPUTS; c++) out[c] = (output_t)(scores[c] / total + MIN_PROBABILITY);
    }
#else /* highFIS's probabilities */
    total = 0;
    for (c = 0; c < N_OUTPUTS; c++) total += scores[c] = scores[c] > 0 ? scores[c] : 0;
    for (c = 0; c < N_OUTPUTS; c++)
        out[c] = (output_t)(total > 1 ? scores[c] / total : scores[c] + (1 - total) / N_OUTPUTS);
#endif
    for (c = 0; c < N_OUTPUTS; c++) best = out[c] > out[best] ? c : best;
    return (int)best;
}
