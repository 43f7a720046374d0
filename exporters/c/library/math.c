/* What the formulas are written in. */

static inline real larger(real a, real b)
{
    return a > b ? a : b;
}

static inline real smaller(real a, real b)
{
    return a < b ? a : b;
}

static inline real exponential(real x)
{
    const real exponent = x * (real)1.4426950408889634;
    return x > 0 ? 1 / power_of_two(-exponent) : power_of_two(exponent);
}

static inline real logarithm(real x)
{
    return log_two(x) * (real)0.6931471805599453;
}
