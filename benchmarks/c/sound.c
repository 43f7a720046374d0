/* The peers' features of a clip: its log-mel bands in N_SLICES slices of time, less their mean.
   The triangles have their corners at the `edges`, and `rises` has each bin's share of the one that rises there. */

static void mel_bands(const int16_t *x, int32_t *bands) {
    const int shift = spectrum(x);
    uint32_t risen = 0;
    for (int corner = 0; corner <= N_MELS; corner++) {
        uint32_t rising = 0, all = 0;
        for (int k = edges[corner]; k < edges[corner + 1]; k++) {
            const uint32_t power = bin_power(k);
            all += power, rising += power * rises[k] >> 4;
        }
        if (corner) bands[corner - 1] = log_of(risen + all - rising) - 128 * shift;
        risen = rising;
    }
}

static void features_of(const int16_t *x, int32_t n_values, int32_t *features) {
    const int n_frames = (n_values - N_FFT) / HOP + 1;
    int32_t bands[N_MELS], total = 0, last = -1;
    for (int slice = 0; slice < N_SLICES; slice++) {
        int32_t *sums = features + slice * N_MELS;
        const int first = slice * n_frames / N_SLICES, end = (slice + 1) * n_frames / N_SLICES;
        const int count = end > first ? end - first : 1; /* the slices of a short clip share frames */
        for (int band = 0; band < N_MELS; band++) sums[band] = 0;
        for (int frame = first; frame < first + count; frame++) {
            if (frame != last) mel_bands(x + (last = frame) * HOP, bands);
            for (int band = 0; band < N_MELS; band++) sums[band] += bands[band];
        }
        for (int band = 0; band < N_MELS; band++) total += sums[band] /= count;
    }
    total /= N_FEATURES;
    for (int feature = 0; feature < N_FEATURES; feature++) features[feature] -= total;
}
