/* The features of a window. USES is constant, so a statistic that no rule reads leaves no code.

   Each channel is magnified until it spans 15 bits, so a quiet window is worked out as finely as a loud one.
   Amplitudes come out in FINE parts of a sample's unit, and ratios and logarithms in ONEs. */

typedef struct {
    const input_t *first; /* its samples lie N_CHANNELS apart */
    int16_t least, most;
    int doublings;                     /* of twice the magnification */
    int32_t mean, variance, deviation; /* magnified; the mean counts from the least sample */
} channel_t;

/* Less than ONE in size. */
static int32_t centred(const channel_t *channel, size_t t)
{
    return (((int32_t)channel->first[t * N_CHANNELS] - channel->least) << channel->doublings >> 1) - channel->mean;
}

static inline int32_t size_of(int32_t value)
{
    return value < 0 ? -value : value;
}

static int32_t square_root(int32_t square)
{
    uint32_t root = 0;
    for (uint32_t bit = ONE; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= (uint32_t)square) root |= bit;
    return (int32_t)(root + ((uint32_t)square - root * root > root)); /* the nearer one */
}

/* part / whole as a share, by long division, for 0 <= part <= whole <= MOST. */
static inline int32_t fraction(int32_t part, int32_t whole)
{
    int32_t share = 0;
    for (int bit = 0; bit < 16; bit++) {
        share *= 2;
        if (part >= whole) {
            part -= whole;
            share++;
        }
        part *= 2;
    }
    return share;
}

/* a / b * 2^bits to 15 significant bits, for a and b from 0 to MOST and bits from 0 to 30. Nothing over nothing is 0. */
static inline int32_t quotient(int32_t a, int32_t b, int bits)
{
    if (a == 0 || b == 0) return 0;
    for (; a <= b / 2; a *= 2) bits--;
    for (; a > b; a >>= 1) bits++;
    return times(fraction(a, b), within(bits - 15, 30) * 65536 + ONE);
}

static int32_t covariance(const channel_t *a, const channel_t *b)
{
    int32_t sum = 0;
    for (size_t t = 0; t < WINDOW; t++) sum += centred(a, t) * centred(b, t) >> WINDOW_BITS;
    return times(sum, TO_MEAN_PRODUCT);
}

static void measure(channel_t *channel, const input_t *first)
{
    int32_t sum = 0;
    channel->first = first;
    channel->least = channel->most = first[0];
    for (size_t t = 0; t < WINDOW; t++) {
        const input_t sample = first[t * N_CHANNELS];
        if (sample < channel->least) channel->least = sample;
        if (sample > channel->most) channel->most = sample;
    }
    channel->doublings = 15;
    while (((int32_t)channel->most - channel->least) << channel->doublings >= 2 * ONE) channel->doublings--;
    channel->mean = 0;
    for (size_t t = 0; t < WINDOW; t++) sum += centred(channel, t);
    channel->mean = within(times(sum, PER_SAMPLE), ONE - 1);
    channel->variance = covariance(channel, channel);
    channel->deviation = square_root(channel->variance);
}

static inline int32_t amplitude(const channel_t *channel, int32_t magnified)
{
    return magnified * (2 * FINE) >> channel->doublings;
}

static inline int32_t mean_of(const channel_t *channel)
{
    return channel->least * FINE + amplitude(channel, channel->mean);
}

static inline int32_t rms_of(const channel_t *channel)
{
    int32_t mean = size_of(mean_of(channel)), deviation = amplitude(channel, channel->deviation);
    int halvings = 0;
    for (; (mean | deviation) >= ONE; halvings++) {
        mean >>= 1;
        deviation >>= 1;
    }
    return square_root(mean * mean + deviation * deviation) << halvings;
}

#if HAS_POWER
/* Sets `wave` to the cosine and the sine part of one frequency bin. A segment's own mean does not count. */
static void find_wave(const channel_t *channel, size_t segment, size_t bin, int32_t *wave)
{
    int32_t with_cosine = 0, with_sine = 0;
    for (size_t t = 0, turn = 0; t < SEGMENT && bin != 0 && bin != SEGMENT; t++) {
        const int32_t sample = centred(channel, in_segment(segment, t));
        with_cosine += sample * waves[turn] >> SEGMENT_BITS;
        with_sine += sample * waves[turn + FIRST_SINE] >> SEGMENT_BITS;
        turn += bin;
        if (turn >= SEGMENT) turn -= SEGMENT;
    }
    wave[0] = with_cosine;
    wave[1] = with_sine;
}

/* The logarithm of the power, by Welch's method. Hann's taper is half of a bin less a quarter of each neighbour. */
static int32_t band_power(const channel_t *channel, size_t first_bin, size_t last_bin, int32_t log_floor)
{
    int32_t power = 1, below[2], here[2], above[2], log_power;
    int halvings = 0; /* of each wave, so that the sum of their squares fits */
    for (size_t segment = 0; segment < N_SEGMENTS; segment++) {
        find_wave(channel, segment, first_bin - 1, below);
        find_wave(channel, segment, first_bin, here);
        for (size_t bin = first_bin; bin <= last_bin; bin++) {
            find_wave(channel, segment, bin + 1, above);
            for (int part = 0; part < 2; part++) {
                int32_t size = size_of((here[part] >> 1) - (below[part] >> 2) - (above[part] >> 2));
                size = (size + ((int32_t)1 << halvings >> 1)) >> halvings; /* rounded, or many bins add up a loss */
                for (; size >= ONE || power > MOST; halvings++) {
                    size >>= 1;
                    power >>= 2;
                }
                power += size * size >> (2 * bin == SEGMENT); /* the highest frequency has no negative twin */
                below[part] = here[part];
                here[part] = above[part];
            }
        }
    }
    log_power = log_two(power) + 2 * ONE * (halvings - channel->doublings);
    return (log_power > log_floor ? log_power : log_floor) + log_two(ONE + falling_power(size_of(log_power - log_floor)));
}
#endif

#define WANTS(name) (USES(name) && window_statistics[i] == (name))

static int32_t window_feature(const input_t *x, const channel_t *channel, size_t i)
{
    int32_t sum = 0;
    if (WANTS(IS_MEAN)) return mean_of(channel);
    if (WANTS(IS_DEVIATION)) return amplitude(channel, channel->deviation);
    if (WANTS(IS_MINIMUM)) return channel->least * FINE;
    if (WANTS(IS_MAXIMUM)) return channel->most * FINE;
    if (WANTS(IS_STEP)) {
        for (size_t t = 1; t < WINDOW; t++) sum += size_of(centred(channel, t) - centred(channel, t - 1));
        return amplitude(channel, times(sum, PER_STEP));
    }
    if (WANTS(IS_CROSSINGS)) {
        for (int32_t t = 0, last_side = 0; t < WINDOW; t++) {
            const int32_t side = within(centred(channel, (size_t)t) * BANDS_IN_A_DEVIATION, channel->deviation);
            if (t) sum += size_of(side - last_side);
            last_side = side;
        }
        return quotient(sum, 2 * channel->deviation, 15);
    }
    if (WANTS(IS_RMS)) return rms_of(channel);
    if (WANTS(IS_CREST))
        return quotient((channel->most > -channel->least ? channel->most : -channel->least) * FINE, rms_of(channel), 15);
    if (WANTS(IS_KURTOSIS)) {
        for (size_t t = 0; t < WINDOW; t++) {
            const int32_t square = (centred(channel, t) * centred(channel, t) + ONE / 2) >> 15;
            sum += (square * square + (1 << WINDOW_BITS >> 1)) >> WINDOW_BITS;
        }
        return quotient(quotient(times(sum, TO_MEAN_PRODUCT), channel->variance, 29), channel->variance, 16);
    }
    if (WANTS(IS_CORRELATION)) {
        channel_t other;
        measure(&other, x + window_firsts[i]);
        sum = covariance(channel, &other);
        return (sum < 0 ? -1 : 1) * quotient(size_of(sum), channel->deviation * other.deviation, 15);
    }
#if HAS_POWER
    if (WANTS(IS_POWER))
        return band_power(channel, (size_t)window_firsts[i], (size_t)window_lasts[i], log_floors[window_channels[i]]);
#endif
    return 0;
}

/* Returns 0 if the window has no answer. */
static int read_features(const input_t *x, int16_t *z, int32_t reach)
{
    channel_t channel;
    if (!are_readings(x, (size_t)WINDOW * N_CHANNELS)) return 0;
    for (size_t index = 0; index < N_CHANNELS; index++) {
        channel.first = NULL;
        for (size_t i = 0; i < N_FEATURES; i++) {
            if ((size_t)window_channels[i] != index) continue;
            if (!channel.first) measure(&channel, x + index);
            z[i] = scaled(i, window_feature(x, &channel, i), reach);
        }
    }
    return 1;
}
