/* Whether all values that are read are finite, and none is a mark for "missing". */
static int are_readings(const input_t *x, size_t n_values)
{
    for (size_t channel = 0; channel < N_CHANNELS; channel++) {
        if (IS_UNREAD(channel)) continue;
        for (size_t i = channel; i < n_values; i += N_CHANNELS) {
            input_bits_t bits;
            memcpy(&bits, x + i, sizeof bits);
            if ((bits & INPUT_MAGNITUDE_BITS) >= INPUT_INFINITY_BITS) return 0;
#if N_CHANNEL_MARKERS
            for (size_t m = 0; m < N_CHANNEL_MARKERS; m++)
                if (x[i] == CHANNEL_MARKER(m, channel)) return 0;
#endif
        }
    }
    return 1;
}
