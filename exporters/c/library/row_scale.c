/* Divides a row by its own size. NORM_SNV first takes off its mean, and its size is its deviation. */
static void scale_row(scaling_t *x, size_t n, int norm)
{
    row_sum_t sum = 0;
    scaling_t size = 0;
    if (norm == NORM_SNV) {
        const scaling_t first = x[0]; /* a flat row is then exactly zero */
        for (size_t i = 0; i < n; i++) sum += x[i] -= first;
        for (size_t i = 0; i < n; i++) x[i] -= (scaling_t)(sum / n);
        sum = 0;
    }
    for (size_t i = 0; i < n; i++) {
        sum += norm == NORM_L1 ? FABS(x[i]) : x[i] * x[i];
        size = FABS(x[i]) > size ? FABS(x[i]) : size;
    }
    if (norm == NORM_L1) size = (scaling_t)sum;
    else if (norm != NORM_MAX) size = SQRT((scaling_t)(norm == NORM_SNV ? sum / n : sum));
    for (size_t i = 0; i < n; i++) x[i] /= size + TINY;
}
