/* This model needs double arithmetic to give the answers that it was validated with. */

/* 2^x for x <= 0. It stops short of 0, so that it has a reciprocal. */
static inline real power_of_two(real x)
{
    return exp2(x > -1000 ? x : -1000);
}

static inline real log_two(real x)
{
    return log2(x + 1e-300);
}
