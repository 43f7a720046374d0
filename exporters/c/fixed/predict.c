int PREDICT(const input_t *x, int32_t *out)
{
    int16_t z[N_FEATURES];
    const int has_answer = read_features(x, z, REACH);
    for (size_t c = 0; c < N_OUTPUTS; c++) out[c] = has_answer ? 0 : NO_ANSWER; /* plain zeros would link memset */
    if (!has_answer) return -1;
    add_scores(z, out);
    return apply_link(out);
}
