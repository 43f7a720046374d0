int PREDICT(const input_t *x, output_t *out)
{
    real z[N_FEATURES], sums[N_OUTPUTS] = {0};
    link_t scores[N_OUTPUTS];
    size_t best = 0;
    if (!read_features(x, z, REACH)) {
        for (size_t c = 0; c < N_OUTPUTS; c++) out[c] = (output_t)NAN;
        return -1;
    }
    const real total = add_rules(z, sums);
    for (size_t c = 0; c < N_OUTPUTS; c++) scores[c] = (link_t)(sums[c] / total) * LINK_GAIN(c);
    apply_link(scores, out);
#ifdef THRESHOLD
    if (out[THRESHOLD_CLASS] >= THRESHOLD) return THRESHOLD_CLASS;
    best = THRESHOLD_CLASS == 0 ? 1 : 0;
    for (size_t c = 0; c < N_OUTPUTS; c++) best = c != THRESHOLD_CLASS && out[c] > out[best] ? c : best;
#else
    for (size_t c = 0; c < N_OUTPUTS; c++) best = out[c] > out[best] ? c : best;
#endif
    return (int)best;
}
