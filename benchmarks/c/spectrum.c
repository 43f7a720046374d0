/* The peers' integer power spectrum of N_FFT samples: by CMSIS-DSP, or else by a plain radix-2 transform.
   It needs the tables `taper`, of half a Hann window, and `sines`, of three quarters of a turn. */

#ifdef CMSIS
#include "arm_math.h"
#define INITIALISE(n) INITIALISE_SIZE(n)
#define INITIALISE_SIZE(n) arm_rfft_init_##n##_q15
static int16_t samples[N_FFT], bins[2 * N_FFT];

static void transform(void) {
    arm_rfft_instance_q15 plan;
    INITIALISE(N_FFT)(&plan, 0, 1);
    arm_rfft_q15(&plan, samples, bins);
}

static inline __attribute__((always_inline)) uint32_t bin_power(int k) {
    return bins[2 * k] * bins[2 * k] + bins[2 * k + 1] * bins[2 * k + 1];
}
#else
typedef struct { int16_t re, im; } complex_t;
static complex_t points[N_FFT / 2]; /* the even samples are their real parts, and the odd ones their imaginary parts */
#define samples ((int16_t *)points)

/* In place. Each stage halves the values, so that nothing overflows. */
static void transform(void) {
    for (int i = 1, j = 0; i < N_FFT / 2; i++) {
        int bit = N_FFT / 4;
        for (; j & bit; bit >>= 1) j ^= bit;
        j |= bit;
        if (i < j) {
            const complex_t kept = points[i];
            points[i] = points[j], points[j] = kept;
        }
    }
    for (int half = 1, stride = N_FFT / 2; half < N_FFT / 2; half *= 2, stride /= 2) {
        for (int k = 0; k < half; k++) {
            const int32_t c = sines[k * stride + N_FFT / 4], s = sines[k * stride];
            for (complex_t *a = points + k; a < points + N_FFT / 2; a += 2 * half) {
                complex_t *b = a + half;
                const int32_t re = (c * b->re + s * b->im) >> 15, im = (c * b->im - s * b->re) >> 15;
                b->re = (a->re - re) >> 1, b->im = (a->im - im) >> 1;
                a->re = (a->re + re) >> 1, a->im = (a->im + im) >> 1;
            }
        }
    }
}

/* Parts the spectra of the even and the odd samples, for a bin between 0 and N_FFT / 2. */
static inline __attribute__((always_inline)) uint32_t bin_power(int k) {
    const complex_t *a = points + k, *b = points + N_FFT / 2 - k;
    const int32_t c = sines[k + N_FFT / 4], s = sines[k], odd_re = a->im + b->im, odd_im = b->re - a->re;
    const int32_t re = (a->re + b->re + ((c * odd_re + s * odd_im) >> 15)) >> 2;
    const int32_t im = (a->im - b->im + ((c * odd_im - s * odd_re) >> 15)) >> 2;
    return re * re + im * im;
}
#endif

/* Of every N_CHANNELS-th value, less their mean and tapered. Returns the bits by which they were raised to fill 14. */
static int spectrum(const int16_t *x) {
    int32_t sum = 0, sizes = 1, shift = 0;
    for (int t = 0; t < N_FFT; t++) sum += x[t * N_CHANNELS];
    const int32_t mean = sum / N_FFT;
    for (int t = 0; t < N_FFT; t++) {
        const int32_t value = x[t * N_CHANNELS] - mean;
        sizes |= value ^ (value >> 31);
    }
    while (sizes << shift < 1 << 15) shift++;
    for (int t = 0; t < N_FFT / 2; t++) {
        const int u = t + N_FFT / 2;
        samples[t] = ((x[t * N_CHANNELS] - mean) << shift) * taper[t] >> 17;
        samples[u] = ((x[u * N_CHANNELS] - mean) << shift) * taper[N_FFT / 2 - t] >> 17;
    }
    transform();
    return shift - 2;
}

/* In 64ths of an octave, straight between the powers of two. */
static int32_t log_of(uint32_t value) {
    int32_t octaves = 31;
    value |= 1;
    for (int bits = 16; bits; bits /= 2)
        if (!(value >> (32 - bits))) value <<= bits, octaves -= bits;
    return 64 * octaves + (value >> 25 & 63);
}

/* The logarithms of the powers between the `edges`, which are bins. */
static void band_powers(const int16_t *x, int32_t *powers) {
    const int shift = spectrum(x);
    for (int band = 0; band < N_BANDS; band++) {
        uint32_t sum = 0;
        for (int k = edges[band]; k < edges[band + 1]; k++) sum += bin_power(k);
        powers[band] = log_of(sum) - 128 * shift;
    }
}
