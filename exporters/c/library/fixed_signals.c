/* Each channel is magnified until its furthest sample nearly fills 15 bits, so a quiet window is worked out as finely
   as a loud one. */
typedef struct {
    int32_t least, most, mean; /* the mean is in FINE parts */
    int32_t doublings, gain, offset; /* at twice the magnification */
    int32_t centre; /* a whole number near the mean, and within 15 bits of every sample */
    int32_t variance, deviation; /* magnified */
} channel_t;

/* At twice the magnification, so less than twice ONE in size. */
static INLINE int32_t doubled(int32_t sample, const channel_t *channel) { return sample * channel->gain - channel->offset; }

static INLINE int32_t centred(int32_t sample, const channel_t *channel) { return doubled(sample, channel) >> 1; }

/* From a magnified size to FINE parts. */
static inline int32_t amplitude(const channel_t *channel, int32_t size) { return size * (2 * FINE) >> channel->doublings; }

/* `half_mean` is half of the way from the least sample to the mean, in FINE parts. */
static APART void magnify(channel_t *channel, int32_t least, int32_t most, int32_t half_mean) {
    const int32_t mean = 2 * half_mean, furthest = larger(mean, (most - least) * FINE - mean);
    int halvings = 15;
    while (halvings > 0 && furthest >> (halvings - 1) < ONE - 3) halvings--;
    channel->least = least;
    channel->most = most;
    channel->mean = least * FINE + mean;
    channel->doublings = 15 - halvings;
    channel->gain = ONE >> halvings;
    channel->offset = least * channel->gain + ((4 * half_mean + ((int32_t)1 << halvings >> 1)) >> halvings);
    channel->centre = (least + most) / 2;
    channel->centre += within(((channel->mean + FINE / 2) >> 14) - channel->centre, ONE - 1 - (most - least + 1) / 2);
}

/* As `within`, for a loop over samples. */
static INLINE int32_t clipped(int32_t x, int32_t limit) { return x > limit ? limit : x < -limit ? -limit : x; }

/* The logarithm of power * 2^exponent / ONE, with a floor added. A power is never negative. */
static APART int32_t log_with_floor(int32_t power, int32_t exponent, int32_t log_floor) {
    if (power == 0) return log_floor;
    const int32_t log_power = log_two(power) + exponent * ONE, apart = size_of(log_power - log_floor);
    return larger(log_power, log_floor) + (apart > 13 * ONE ? 0 : log_two(ONE + falling_power(apart)));
}

/* A complex number in one word, whose halves are its parts. */
static INLINE int32_t real_part(int32_t point) { return point >> 16; }
static INLINE int32_t imaginary_part(int32_t point) { return (int16_t)point; }
static INLINE int32_t point_of_upper_halves(int32_t re, int32_t im) { return (re >> 16) * 65536 + (int32_t)((uint32_t)im >> 16); }
