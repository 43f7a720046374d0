/* Arithmetic in 32 bits, which needs no library routine and gives the same bits whatever the size of int.

   A share is a number from 0 to ONE. Logarithms are to base two, and count in ONEs too.
   No function overflows for arguments in the range that it states, and results stop at MOST. */

#define ONE ((int32_t)32768)
#define MOST ((int32_t)0x3fffffff)

typedef char shifts_must_keep_the_sign[(-4 >> 1) == -2 ? 1 : -1];

static int32_t within(int32_t value, int32_t limit)
{
    return value > limit ? limit : value < -limit ? -limit : value;
}

/* value * share / ONE, for a value within MOST. */
static int32_t share_of(int32_t value, int32_t share)
{
    return (value >> 15) * share + (((value & 0x7fff) * share + ONE / 2) >> 15);
}

/* A factor stands for share / ONE * 2^shift, and is stored as shift * 65536 + share. The shift is from -30 to 30. */
static int32_t times(int32_t value, int32_t factor)
{
    const int shift = (int)(factor >> 16), up = shift > 0 ? shift : 0, down = up - shift;
    value = share_of(within(value, MOST >> up) * ((int32_t)1 << up), factor & 0xffff);
    return (value + ((int32_t)1 << down >> 1)) >> down;
}

/* 1 / x as a share, for x from ONE to twice that: a straight line, and two of Newton's steps. */
static inline int32_t reciprocal(int32_t x)
{
    int32_t guess = 46261 - (15420 * x >> 15);
    for (int step = 0; step < 2; step++) guess = (guess * (2 * ONE - (x * guess >> 15)) + ONE / 2) >> 15;
    return guess;
}

/* 2^-x as a share, for x >= 0. A cubic gives the part between two whole powers, within 1e-4. */
static inline int32_t falling_power(int32_t x)
{
    const int32_t rest = x & 0x7fff, whole = x >> 15;
    const int32_t share = ONE - (((22665 - ((7579 - (1298 * rest >> 15)) * rest >> 15)) * rest + ONE / 2) >> 15);
    return whole > 16 ? 0 : ((2 * share >> whole) + 1) >> 1;
}

/* log2(x / ONE) for x > 0, within 2e-4. */
static inline int32_t log_two(int32_t x)
{
    int32_t whole = 0;
    for (; x < ONE; x *= 2) whole -= ONE;
    for (; x >= 2 * ONE; x >>= 1) whole += ONE;
    x -= ONE;
    return whole + share_of(47144 - share_of(22210 - share_of(10525 - share_of(2691, x), x), x), x);
}

/* Turns up to 30,000 shares, which add up to about ONE or more, into ones that add up to exactly ONE. */
static inline void normalise(int32_t *values, size_t n)
{
    int32_t total = 0, so_far = 0, given = 0;
    int halvings = 0;
    for (size_t i = 0; i < n; i++) total += values[i];
    while (total >> halvings >= 2 * ONE) halvings++;
    const int32_t scale = total > ONE ? reciprocal(total >> halvings) : ONE;
    for (size_t i = 0; i < n; i++) {
        so_far += values[i];
        values[i] = (so_far == total ? ONE : within(share_of(so_far, scale) >> halvings, ONE)) - given;
        given += values[i];
    }
}

/* From logarithms within MOST to shares. */
static inline void softmax(int32_t *values, size_t n)
{
    int32_t greatest = -MOST;
    for (size_t i = 0; i < n; i++) greatest = values[i] > greatest ? values[i] : greatest;
    for (size_t i = 0; i < n; i++) values[i] = falling_power(greatest - values[i]);
    normalise(values, n);
}
