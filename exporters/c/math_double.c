/* This model needs double arithmetic to give the answers that it was validated with. */

static inline real power_of_two(real x)
{
    return exp2(x);
}

static inline real log_two(real x)
{
    return log2(x + 1e-300);
}
