/* Float arithmetic without libm and without branches, so that compilers vectorise the loops that use it. */

#if defined(__AVX512F__) && !defined(__clang__) && __GNUC__ >= 8
#pragma GCC target("prefer-vector-width=512") /* GCC otherwise uses half of each register */
#endif

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 2^x for x <= 0, within 2e-7. It stops at 2^-100, short of the denormal numbers, which are very slow. */
static inline real power_of_two(real x)
{
    const uint32_t size = bits_of(x) & 0x7fffffffu;
    const float y = from_bits(size < 0x42c80000u ? size : 0x42c80000u);
    const int32_t whole = (int32_t)(y + 0.5f);
    const float r = (float)whole - y;
    const float p = 1.0f + r * (0.693147f + r * (0.24022242f + r * (0.05550734f + r * (0.009671519f + r * 0.0013264724f))));
    return from_bits(bits_of(p) - ((uint32_t)whole << 23));
}

/* log2(x) for x > 0, and about -127 for 0. */
static inline real log_two(real x)
{
    const uint32_t exponent = (bits_of(x) + (0x3f800000u - 0x3f3504f3u)) >> 23;
    const float m = from_bits(bits_of(x) + 0x3f800000u - (exponent << 23)); /* from sqrt(1/2) to sqrt(2) */
    const float s = (m - 1.0f) / (m + 1.0f), t = s * s;
    return (float)((int32_t)exponent - 127) + s * (2.8853912f + t * (0.9614707f + t * 0.59897685f));
}
