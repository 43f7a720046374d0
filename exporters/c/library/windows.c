/* The features of a window. USES is constant, so a statistic that no rule reads leaves no code. */

typedef struct {
    const input_t *first; /* its samples lie N_CHANNELS apart */
    scaling_t mean;       /* less the first sample, which makes a channel that stands still exactly zero */
    scaling_t deviation;
} channel_t;

static scaling_t sample_of(const channel_t *channel, size_t t)
{
    return channel->first[t * N_CHANNELS];
}

static scaling_t centred(const channel_t *channel, size_t t)
{
    return (sample_of(channel, t) - sample_of(channel, 0)) - channel->mean;
}

static scaling_t standard(const channel_t *channel, size_t t)
{
    return centred(channel, t) / (channel->deviation + TINY);
}

static channel_t channel_in(const input_t *x, size_t index)
{
    channel_t channel = {x + index, 0, 0};
    window_sum_t sum = 0, squares = 0;
    for (size_t t = 0; t < WINDOW; t++) sum += centred(&channel, t);
    channel.mean = (scaling_t)(sum / WINDOW);
    for (size_t t = 0; t < WINDOW; t++) squares += centred(&channel, t) * centred(&channel, t);
    channel.deviation = SQRT((scaling_t)(squares / WINDOW));
    return channel;
}

/* The greatest sample times `sign`. */
static scaling_t extreme(const channel_t *channel, scaling_t sign)
{
    scaling_t most = sign * sample_of(channel, 0);
    for (size_t t = 1; t < WINDOW; t++) most = sign * sample_of(channel, t) > most ? sign * sample_of(channel, t) : most;
    return most;
}

/* -1 below the mean and 1 above it. Very near to it, a sample counts partly for each side. */
static scaling_t side(const channel_t *channel, size_t t)
{
    const scaling_t value = standard(channel, t) / CROSSING_BAND;
    return value > 1 ? 1 : value < -1 ? -1 : value;
}

#if HAS_POWER
/* In decibels, by Welch's method. One bin at a time needs no buffer, as a fast transform would. */
static scaling_t band_power(const channel_t *channel, size_t first_bin, size_t last_bin, scaling_t floor_power)
{
    window_sum_t power = 0;
    for (size_t segment = 0; segment < N_SEGMENTS; segment++) {
        scaling_t level = 0;
        for (size_t t = 0; t < SEGMENT; t++) level += centred(channel, in_segment(segment, t)) / SEGMENT;
        for (size_t bin = first_bin; bin <= last_bin; bin++) {
            scaling_t with_cosine = 0, with_sine = 0;
            for (size_t t = 0, turn = 0; t < SEGMENT; t++, turn = (turn + bin) % SEGMENT) {
                const scaling_t tapered = (centred(channel, in_segment(segment, t)) - level) * (1 - cosines[t]) / 2;
                with_cosine += tapered * cosines[turn];
                with_sine += tapered * sines[turn];
            }
            power += (with_cosine * with_cosine + with_sine * with_sine) / (2 * bin == SEGMENT ? 2 : 1);
        }
    }
    return 10 * LOG10((scaling_t)power * (BIN_WEIGHT / N_SEGMENTS) + floor_power);
}
#endif

#define WANTS(name) (USES(name) && window_statistics[i] == (name))

static scaling_t window_feature(const input_t *x, const channel_t *channel, size_t i)
{
    const scaling_t mean = sample_of(channel, 0) + channel->mean;
    window_sum_t sum = 0;
    if (WANTS(IS_MEAN)) return mean;
    if (WANTS(IS_DEVIATION)) return channel->deviation;
    if (WANTS(IS_MINIMUM)) return -extreme(channel, -1);
    if (WANTS(IS_MAXIMUM)) return extreme(channel, 1);
    if (WANTS(IS_STEP)) {
        for (size_t t = 1; t < WINDOW; t++) sum += FABS(sample_of(channel, t) - sample_of(channel, t - 1));
        return (scaling_t)(sum / (WINDOW - 1));
    }
    if (WANTS(IS_CROSSINGS)) {
        for (size_t t = 1; t < WINDOW; t++) sum += FABS(side(channel, t) - side(channel, t - 1));
        return (scaling_t)(sum / 2);
    }
    if (WANTS(IS_RMS) || WANTS(IS_CREST)) {
        const scaling_t rms = SQRT(mean * mean + channel->deviation * channel->deviation);
        if (!WANTS(IS_CREST)) return rms;
        const scaling_t up = extreme(channel, 1), down = extreme(channel, -1);
        return (up > down ? up : down) / (rms + TINY);
    }
    if (WANTS(IS_KURTOSIS)) {
        for (size_t t = 0; t < WINDOW; t++) {
            const scaling_t square = standard(channel, t) * standard(channel, t);
            sum += square * square;
        }
    }
    if (WANTS(IS_CORRELATION)) {
        const channel_t other = channel_in(x, (size_t)window_firsts[i]);
        for (size_t t = 0; t < WINDOW; t++) sum += standard(channel, t) * standard(&other, t);
    }
#if HAS_POWER
    if (WANTS(IS_POWER))
        return band_power(channel, (size_t)window_firsts[i], (size_t)window_lasts[i], floors[window_channels[i]]);
#endif
    return (scaling_t)(sum / WINDOW);
}

static void window_features(const input_t *x, scaling_t *out)
{
    for (size_t index = 0; index < N_CHANNELS; index++) {
        channel_t channel = {NULL, 0, 0};
        for (size_t i = 0; i < N_WINDOW_FEATURES; i++) {
            if ((size_t)window_channels[i] != index) continue;
            if (!channel.first) channel = channel_in(x, index);
            out[i] = window_feature(x, &channel, i);
        }
    }
}
