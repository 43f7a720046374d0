/* The power of N_FFT floats in dB between the `edges`, by CMSIS-DSP. `taper` is half of a Hann window. */
#include "arm_math.h"
#define INITIALISE(n) INITIALISE_SIZE(n)
#define INITIALISE_SIZE(n) arm_rfft_fast_init_##n##_f32

static void features_of(const float *x, int32_t n_values, float *powers) {
    static float samples[N_FFT], bins[N_FFT];
    float mean = 0;
    for (int t = 0; t < N_FFT; t++) mean += x[t];
    mean *= 1.0f / N_FFT;
    for (int t = 0; t < N_FFT; t++) samples[t] = (x[t] - mean) * taper[t < N_FFT / 2 ? t : N_FFT - t];
    arm_rfft_fast_instance_f32 plan;
    INITIALISE(N_FFT)(&plan);
    arm_rfft_fast_f32(&plan, samples, bins, 0);
    for (int band = 0; band < N_BANDS; band++) {
        float sum = 0;
        for (int i = 2 * edges[band]; i < 2 * edges[band + 1]; i++) sum += bins[i] * bins[i];
        powers[band] = 10 * log10f(sum);
    }
}
