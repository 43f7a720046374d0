/* 2^-|x|. It stops short of 0, so that it has a reciprocal. */
static inline double falling_power(double x) { return exp2(x < -1000 || x > 1000 ? -1000 : x < 0 ? x : -x); }

static inline double log_two(double x) { return log2(x + 1e-300); }

static inline double square_root(double x) { return exp2(log_two(x) / 2); }
