/* 2^-|x| within 2e-7, without libm. It stops at 2^-100, short of the denormal numbers, which are very slow. */
static inline float falling_power(float x) {
    const uint32_t bits = bits_of(x) & 0x7fffffffu;
    const float size = from_bits(bits < 0x42c80000u ? bits : 0x42c80000u);
    const int32_t whole = (int32_t)(size + 0.5f);
    const float r = (float)whole - size;
    const float p = 1.0f + r * (0.693147f + r * (0.24022242f + r * (0.05550734f + r * (0.009671519f + r * 0.0013264724f))));
    return from_bits(bits_of(p) - ((uint32_t)whole << 23));
}

/* log2(x) for x > 0, and about -127 for 0. */
static inline float log_two(float x) {
    const uint32_t exponent = (bits_of(x) + (0x3f800000u - 0x3f3504f3u)) >> 23;
    const float m = from_bits(bits_of(x) + 0x3f800000u - (exponent << 23)); /* from sqrt(1/2) to sqrt(2) */
    const float s = (m - 1.0f) / (m + 1.0f), t = s * s;
    return (float)((int32_t)exponent - 127) + s * (2.8853912f + t * (0.9614707f + t * 0.59897685f));
}

static inline float square_root(float x) {
    float root = from_bits((bits_of(x) >> 1) + 0x1fc00000u); /* half the exponent, and then Newton's steps */
    for (int step = 0; step < 3; step++) root = 0.5f * (root + x / root);
    return root;
}
