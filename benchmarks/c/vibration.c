/* The peers' features of a window of vibration: its power in even bands. */

static void features_of(const int16_t *x, int32_t n_values, int32_t *features) { band_powers(x, features); }
