int PREDICT_INTERVAL(const input_t *x, float coverage, output_t *ends)
{
    output_t predictions[N_OUTPUTS], short_by;
    size_t i = 1;
    for (size_t c = 0; c < 2 * N_OUTPUTS; c++) ends[c] = NO_ANSWER;
    if (!(coverage > 0 && coverage <= coverages[N_COVERAGES - 1]) || PREDICT(x, predictions) < 0) return -1;
    while (coverages[i] < coverage) i++;
    short_by = (coverages[i] - coverage) / (coverages[i] - coverages[i - 1]);
    for (size_t c = 0; c < N_OUTPUTS; c++) {
        const size_t at = c * N_COVERAGES + i;
        const output_t half_width = half_widths[at] - short_by * (half_widths[at] - half_widths[at - 1]);
        ends[2 * c] = predictions[c] - half_width;
        ends[2 * c + 1] = predictions[c] + half_width;
    }
    return 0;
}
