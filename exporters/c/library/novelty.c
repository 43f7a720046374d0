/* The distance to the nearest class in training, with the directions in which rows usually vary shrunk.
   It overwrites z. */
static real distance_from_training(real *z)
{
    real along[N_DIRECTIONS] = {0}, least = 0;
    for (size_t j = 0; j < N_JUDGED; j++) z[j] = (z[JUDGED(j)] - novelty_mean_at(j)) * novelty_scale_at(j);
    for (size_t k = 0; k < N_DIRECTIONS; k++)
        for (size_t j = 0; j < N_JUDGED; j++) along[k] += z[j] * novelty_component_at(k * N_JUDGED + j);
    for (size_t k = 0; k < N_DIRECTIONS; k++)
        for (size_t j = 0; j < N_JUDGED; j++) z[j] -= along[k] * novelty_component_at(k * N_JUDGED + j);
    for (size_t c = 0; c < N_CENTRES; c++) {
        real squares = 0;
        for (size_t j = 0; j < N_JUDGED; j++) {
            const real offset = z[j] - novelty_centre_at(c * N_JUDGED + j);
            squares += offset * offset;
        }
        if (c == 0 || squares < least) least = squares;
    }
    return exponential(logarithm(least) / 2); /* the square root, without libm */
}
