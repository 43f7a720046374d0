/* Scales one row into z, where values stop `reach` outside [0, 1]. Returns 0 if the row has no answer. */
static int scale_columns(const column_t *x, real *z, scaling_t reach)
{
    column_bits_t bad = 0;
    size_t i;
#if N_CATEGORIES
    size_t known_codes = 0;
#endif
    /* By the bits, as optimisers may be told to assume that no number is NaN. */
    for (i = 0; i < N_COLUMNS; i++) {
        column_bits_t bits;
        memcpy(&bits, x + i, sizeof bits);
#if HAS_FILL
        bad |= (bits & MAGNITUDE_BITS) == INFINITY_BITS;
#else
        bad |= (bits & MAGNITUDE_BITS) >= INFINITY_BITS;
#endif
    }
    if (bad) return 0;

    for (i = 0; i < N_FEATURES; i++) {
        scaling_t value = x[COLUMN(i)];
#if HAS_FILL || N_MARKERS
        column_bits_t bits;
        int missing;
        memcpy(&bits, x + COLUMN(i), sizeof bits);
        missing = (bits & MAGNITUDE_BITS) > INFINITY_BITS;
#endif
#if N_MARKERS
        {
            size_t m;
            for (m = 0; m < N_MARKERS; m++) missing |= IS_NUMERIC(i) && value == MARKER(m, (size_t)COLUMN(i));
        }
#endif
#if HAS_CLIP
        value = value < clip_low[i] ? clip_low[i] : value > clip_high[i] ? clip_high[i] : value;
#endif
#if HAS_UNFILLED
        if (missing && unfilled[i]) return 0;
#endif
#if HAS_FILL
        if (missing) value = fill[i];
#elif N_MARKERS
        if (missing) return 0;
#endif
#if N_CATEGORIES
        if (!IS_NUMERIC(i)) {
            known_codes += value == (scaling_t)levels[i];
            value = (scaling_t)(value == (scaling_t)levels[i]);
        }
#endif
        value = (value - low[i]) * scale[i];
        value = value < 1 + reach ? value : 1 + reach;
        z[i] = (real)(value > -reach ? value : -reach);
    }
#if N_CATEGORIES
    return known_codes == N_CATEGORIES;
#else
    return 1;
#endif
}
