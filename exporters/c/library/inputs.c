/* The value of feature i, without its sign. Bits are compared, as optimisers may assume that no number is NaN. */
static inline column_bits_t magnitude_of(const column_t *x, size_t i)
{
    column_bits_t bits;
    memcpy(&bits, x + COLUMN(i), sizeof bits);
    return IS_IGNORED(i) ? 0 : bits & MAGNITUDE_BITS;
}

static inline int is_missing(const column_t *x, size_t i)
{
    int missing = magnitude_of(x, i) > INFINITY_BITS;
#if N_MARKERS
    for (size_t m = 0; m < N_MARKERS; m++)
        missing |= IS_NUMERIC(i) && !IS_IGNORED(i) && x[COLUMN(i)] == MARKER(m, (size_t)COLUMN(i));
#endif
    return missing;
}

/* Scales one row into z, where values stop `reach` outside [0, 1]. Returns 0 if the row has no answer. */
static int scale_columns(const column_t *x, real *z, scaling_t reach)
{
    column_bits_t bad = 0;
    size_t i;
#if N_CATEGORIES
    size_t known_codes = 0;
#endif
    for (i = 0; i < N_FEATURES; i++)
        bad |= HAS_FILL ? magnitude_of(x, i) == INFINITY_BITS : magnitude_of(x, i) >= INFINITY_BITS;
    if (bad) return 0;

    for (i = 0; i < N_FEATURES; i++) {
        scaling_t value = IS_IGNORED(i) ? 0 : x[COLUMN(i)];
#if HAS_FILL || N_MARKERS
        const int missing = is_missing(x, i);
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
        value = ((offset_t)value - (offset_t)low[i]) * scale[i];
        value = value < 1 + reach ? value : 1 + reach;
        z[i] = (real)(value > -reach ? value : -reach);
    }
#if N_CATEGORIES
    return known_codes == N_CATEGORIES;
#else
    return 1;
#endif
}
