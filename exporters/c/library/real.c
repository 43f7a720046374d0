static inline real larger(real a, real b) { return a > b ? a : b; }

static inline real smaller(real a, real b) { return a < b ? a : b; }

static inline real size_of(real x) { return x < 0 ? -x : x; }

static inline real squared_real(real x) { return x * x; }

static inline real exponential(real x) {
    const real falling = falling_power(x * (real)1.4426950408889634);
    return x > 0 ? 1 / falling : falling;
}

static inline real logarithm(real x) { return log_two(x) * (real)0.6931471805599453; }

/* From logarithms to shares that add up to 1. */
static inline void softmax(real *values, size_t n) {
    real greatest = values[0], total = 0;
    for (size_t i = 1; i < n; i++) greatest = larger(greatest, values[i]);
    for (size_t i = 0; i < n; i++) total += values[i] = falling_power((values[i] - greatest) * (real)1.4426950408889634);
    for (size_t i = 0; i < n; i++) values[i] /= total;
}

static inline signal_t higher(signal_t a, signal_t b) { return a > b ? a : b; }

static inline signal_t lower(signal_t a, signal_t b) { return a < b ? a : b; }

static inline signal_t limited(signal_t x, signal_t limit) { return lower(higher(x, -limit), limit); }

static inline signal_t squared(signal_t x) { return x * x; }

typedef struct {
    signal_t first;              /* sample */
    signal_t mean;               /* less that, which makes a channel that stands still exactly zero */
    signal_t deviation, inverse; /* one over the deviation */
} channel_t;

static inline signal_t centred(signal_t sample, const channel_t *channel) { return (sample - channel->first) - channel->mean; }

static inline signal_t standard(signal_t sample, const channel_t *channel) { return centred(sample, channel) * channel->inverse; }
