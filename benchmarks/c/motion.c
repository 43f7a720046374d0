/* The peers' features of a window of motion: five statistics and the bands of each channel, and their correlations. */

static int32_t root_of(uint32_t value) {
    uint32_t root = 0;
    for (uint32_t bit = 1 << 15; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= value) root |= bit;
    return root;
}

static void features_of(const int16_t *x, int32_t n_values, int32_t *features) {
    const int16_t *end = x + N_FFT * N_CHANNELS;
    int32_t means[N_CHANNELS], deviations[N_CHANNELS];
    for (int a = 0; a < N_CHANNELS; a++) {
        int32_t sum = 0, least = x[a], most = x[a], last = x[a], steps = 0;
        for (const int16_t *at = x + a; at < end; at += N_CHANNELS) {
            const int32_t value = *at;
            sum += value, steps += value > last ? value - last : last - value, last = value;
            if (value < least) least = value;
            if (value > most) most = value;
        }
        *features++ = means[a] = sum / N_FFT;
        *features++ = least, *features++ = most, *features++ = log_of(steps);
        for (int b = a; b >= 0; b--) {
            int32_t covariance = 0;
            for (const int16_t *at = x; at < end; at += N_CHANNELS)
                covariance += (at[a] - means[a]) * (at[b] - means[b]) >> LOG_N_FFT;
            if (b == a) deviations[a] = root_of(covariance) + 1;
            *features++ = b == a ? log_of(covariance) : 256 * (covariance / deviations[a]) / deviations[b];
        }
        band_powers(x + a, features);
        features += N_BANDS;
    }
}
