int PREDICT_INTERVAL(const input_t *x, float coverage, output_t *ends)
{
    output_t prediction, half_width, short_by;
    size_t i = 1;
    ends[0] = ends[1] = (output_t)NAN;
    if (!(coverage > 0 && coverage <= coverages[N_COVERAGES - 1]) || PREDICT(x, &prediction) < 0) return -1;
    while (coverages[i] < coverage) i++;
    short_by = (coverages[i] - coverage) / (coverages[i] - coverages[i - 1]);
    half_width = half_widths[i] - short_by * (half_widths[i] - half_widths[i - 1]);
    ends[0] = prediction - half_width;
    ends[1] = prediction + half_width;
    return 0;
}
