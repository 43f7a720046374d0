/* A network with one hidden layer and 8-bit weights, as a microcontroller without floats would run it. */

static int classify(int32_t *features) {
    int32_t hidden[N_HIDDEN], best = 0, most = INT32_MIN;
    for (int i = 0; i < N_FEATURES; i++) features[i] = (features[i] - centres[i]) * scales[i] >> 12;
    const int8_t *weight = hidden_weights;
    for (int unit = 0; unit < N_HIDDEN; unit++) {
        int32_t sum = hidden_biases[unit];
        for (int i = 0; i < N_FEATURES; i++) sum += *weight++ * features[i];
        hidden[unit] = sum > 0 ? sum >> 7 : 0;
    }
    weight = output_weights;
    for (int label = 0; label < N_CLASSES; label++) {
        int32_t score = output_biases[label];
        for (int unit = 0; unit < N_HIDDEN; unit++) score += *weight++ * hidden[unit];
        if (score > most) most = score, best = label;
    }
    return best;
}
