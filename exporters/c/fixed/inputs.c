/* A feature is 16 bits: 0 in the middle of its training range, which is RANGE wide. */

static int is_missing(int32_t value, size_t column)
{
    (void)column;
#if N_MARKERS
    for (size_t m = 0; m < N_MARKERS; m++)
        if (value == markers[column * N_MARKERS + m]) return 1;
#endif
    return value == MISSING;
}

static inline int are_readings(const input_t *x, size_t n_values)
{
    for (size_t column = 0; column < N_CHANNELS; column++)
        for (size_t i = column; i < n_values && !IS_UNREAD(column); i += N_CHANNELS)
            if (is_missing(x[i], column)) return 0;
    return 1;
}

/* Feature i from its value. It stops at `reach` on either side. */
static int16_t scaled(size_t i, int32_t value, int32_t reach)
{
#if HAS_CLIP
    value = value < clip_lows[i] ? clip_lows[i] : value > clip_highs[i] ? clip_highs[i] : value;
#endif
    return (int16_t)within(times(within(value, MOST) - lows[i], scales[i]) - RANGE / 2, reach);
}
