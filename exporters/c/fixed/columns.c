/* Each feature is one value of x: a column, or a lag. Returns 0 if the row has no answer. */
static int read_features(const input_t *x, int16_t *z, int32_t reach)
{
    size_t known_codes = 0;
    if (WINDOW > 1 && !are_readings(x, (size_t)WINDOW * N_CHANNELS)) return 0;
    for (size_t i = 0; i < N_FEATURES; i++) {
        int32_t value = x[COLUMN(i)] * (int32_t)COLUMN_GAIN;
        if (WINDOW == 1 && is_missing(value, (size_t)COLUMN(i)) && !IS_IGNORED(i)) {
            value = FILL(i);
            if (value == MISSING) return 0;
        }
#if N_CATEGORIES
        if (levels[i] >= 0) {
            known_codes += value == levels[i];
            value = value == levels[i] ? FINE : 0;
        }
#endif
        z[i] = scaled(i, value, reach);
    }
    return known_codes == N_CATEGORIES;
}
