/* Whether all values are finite, and none is a mark for "missing". By the bits, as in scale_columns. */
static int are_readings(const input_t *x, size_t n_values)
{
    for (size_t i = 0; i < n_values; i++) {
        input_bits_t bits;
        memcpy(&bits, x + i, sizeof bits);
        if ((bits & INPUT_MAGNITUDE_BITS) >= INPUT_INFINITY_BITS) return 0;
#if N_CHANNEL_MARKERS
        for (size_t m = 0; m < N_CHANNEL_MARKERS; m++)
            if (x[i] == CHANNEL_MARKER(m, i % N_CHANNELS)) return 0;
#endif
    }
    return 1;
}
