#ifdef SQUARED_LIMIT
/* Whether a row is near to any class in training, with the directions in which rows usually vary shrunk.
   It overwrites z. */
static int is_near_training(int16_t *z)
{
    int16_t along[N_DIRECTIONS];
    for (size_t j = 0; j < N_JUDGED; j++)
        z[j] = (int16_t)within(times((int32_t)z[JUDGED(j)] - novelty_means[j], novelty_scales[j]), ONE - 1);
    for (size_t k = 0; k < N_DIRECTIONS; k++) {
        int32_t sum = 0;
        for (size_t j = 0; j < N_JUDGED; j++) sum += (int32_t)z[j] * novelty_components[k * N_JUDGED + j] >> 8;
        along[k] = (int16_t)within((sum + 64) >> 7, ONE - 1);
    }
    for (size_t j = 0; j < N_JUDGED; j++) {
        int32_t sum = 0;
        for (size_t k = 0; k < N_DIRECTIONS; k++) sum += (int32_t)along[k] * novelty_components[k * N_JUDGED + j] >> 8;
        z[j] = (int16_t)within(z[j] - ((sum + 64) >> 7), ONE - 1);
    }
    for (size_t c = 0; c < N_CENTRES; c++) {
        int32_t room = SQUARED_LIMIT;
        for (size_t j = 0; j < N_JUDGED && room >= 0; j++) {
            const int32_t offset = within((int32_t)z[j] - novelty_centres[c * N_JUDGED + j], ONE - 1);
            room -= offset * offset;
        }
        if (room >= 0) return 1;
    }
    return 0;
}
#endif

int UNFAMILIAR(const input_t *x)
{
    int16_t z[N_FEATURES];
    if (!read_features(x, z, ONE - 1)) return 1;
#ifdef RANGE_LIMIT
    for (size_t j = 0; j < N_FEATURES - N_CLOSE_UPS; j++)
        if (z[j] > RANGE_LIMIT || z[j] < -RANGE_LIMIT) return 1;
#endif
#ifdef BLANK_LIMIT
    if (has_telling_blanks(x)) return 1;
#endif
#ifdef N_WATCHED
    if (has_dead_channel(x)) return 1;
#endif
#ifdef SQUARED_LIMIT
    return !is_near_training(z);
#else
    return 0;
#endif
}
