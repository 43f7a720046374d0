/* Arithmetic in 32 bits, which needs no library routine and gives the same bits whatever the size of int.
   A share is a number from 0 to ONE. Logarithms are to base two, and count in ONEs too.
   No function overflows for arguments in the range that it states, and results stop at MOST. */
#define ONE ((int32_t)32768)
#define MOST ((int32_t)0x3fffffff)
#define RANGE ((int32_t)8192) /* a feature has 16 bits: 0 in the middle of its training range, which is this wide */
typedef char shifts_must_keep_the_sign[(-4 >> 1) == -2 ? 1 : -1];

static int32_t within(int32_t x, int32_t limit) { return x > limit ? limit : x < -limit ? -limit : x; }

static inline int32_t size_of(int32_t x) { return x < 0 ? -x : x; }

/* Within 16 bits. It is quicker than `within`. */
static INLINE int32_t shortened(int32_t x) { return x == (int16_t)x ? x : (x >> 31) ^ (ONE - 1); }

static inline int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

static inline int32_t squared(int32_t x) { return x * x; }

/* value * scale / 65536, for any value and a scale up to ONE. */
static int32_t scaled(int32_t value, int32_t scale) { return (value >> 16) * scale + ((value & 0xffff) * scale >> 16); }

/* value * share / ONE, for a value within MOST. */
static int32_t share_of(int32_t value, int32_t share) {
    return (value >> 15) * share + (((value & 0x7fff) * share + ONE / 2) >> 15);
}

/* A factor stands for share / ONE * 2^shift, and is stored as shift * 65536 + share. The shift is from -30 to 30. */
static int32_t times(int32_t value, int32_t factor) {
    const int shift = (int)(factor >> 16), up = shift > 0 ? shift : 0, down = up - shift;
    value = share_of(within(value, MOST >> up) * ((int32_t)1 << up), factor & 0xffff);
    return (value + ((int32_t)1 << down >> 1)) >> down;
}

/* 1 / x as a share, for x from ONE to twice that: a straight line, and two of Newton's steps. */
static inline int32_t reciprocal(int32_t x) {
    int32_t guess = 46261 - (15420 * x >> 15);
    for (int step = 0; step < 2; step++) guess = (guess * (2 * ONE - (x * guess >> 15)) + ONE / 2) >> 15;
    return guess;
}

/* 2^-x as a share, for x >= 0. A cubic gives the part between two whole powers, within 1e-4. */
static inline int32_t falling_power(int32_t x) {
    const int32_t rest = x & 0x7fff, whole = x >> 15;
    const int32_t share = ONE - (((22665 - ((7579 - (1298 * rest >> 15)) * rest >> 15)) * rest + ONE / 2) >> 15);
    return whole > 16 ? 0 : ((2 * share >> whole) + 1) >> 1;
}

/* log2(x / ONE) for x > 0, within 2e-4. */
static inline int32_t log_two(int32_t x) {
    int32_t whole = 15; /* the highest bit is moved to the top, in five steps */
    if (x >> 15 == 0) x <<= 16, whole -= 16;
    if (x >> 23 == 0) x <<= 8, whole -= 8;
    if (x >> 27 == 0) x <<= 4, whole -= 4;
    if (x >> 29 == 0) x <<= 2, whole -= 2;
    if (x >> 30 == 0) x <<= 1, whole -= 1;
    x = x >> 15 & 0x7fff;
    int32_t sum = 10525 - (2691 * x >> 15);
    sum = 22210 - (sum * x >> 15);
    sum = 47144 - (sum * x >> 15);
    return whole * ONE + (sum * x >> 15);
}

/* Turns up to 30,000 shares, which add up to about ONE or more, into ones that add up to exactly ONE. */
static inline void normalise(int32_t *values, size_t n) {
    int32_t total = 0, so_far = 0, given = 0;
    int halvings = 0;
    for (size_t i = 0; i < n; i++) total += values[i];
    while (total >> halvings >= 2 * ONE) halvings++;
    const int32_t scale = total > ONE ? reciprocal(total >> halvings) : ONE;
    for (size_t i = 0; i < n; i++) {
        if (values[i] == 0) continue;
        so_far += values[i];
        values[i] = (so_far == total ? ONE : within(share_of(so_far, scale) >> halvings, ONE)) - given;
        given += values[i];
    }
}

#define FINE ((int32_t)16384) /* parts of a sample's unit, in a mean or a deviation */

static int32_t square_root(int32_t square) {
    uint32_t root = 0;
    for (uint32_t bit = ONE; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= (uint32_t)square) root |= bit;
    return (int32_t)(root + ((uint32_t)square - root * root > root)); /* the nearer one */
}

/* part / whole as a share, by long division, for 0 <= part <= whole <= MOST. */
static inline int32_t fraction(int32_t part, int32_t whole) {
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

/* a / b * 2^bits to 15 significant bits, for a within MOST and b from 0 to MOST. Nothing over nothing is 0. */
static inline int32_t quotient(int32_t a, int32_t b, int bits) {
    const int32_t sign = a < 0 ? -1 : 1;
    if (a == 0 || b == 0) return 0;
    for (a *= sign; a <= b / 2; a *= 2) bits--;
    for (; a > b; a >>= 1) bits++;
    return sign * times(fraction(a, b), within(bits - 15, 30) * 65536 + ONE);
}

/* sqrt(a^2 + b^2), to 15 significant bits. */
static inline int32_t length_of(int32_t a, int32_t b) {
    int halvings = 0;
    for (a = size_of(a), b = size_of(b); (a | b) >= ONE; halvings++) {
        a >>= 1;
        b >>= 1;
    }
    return square_root(a * a + b * b) << halvings;
}
