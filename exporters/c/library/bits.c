static inline uint32_t bits_of(float x) { uint32_t bits; memcpy(&bits, &x, sizeof bits); return bits; }

static inline float from_bits(uint32_t bits) { float x; memcpy(&x, &bits, sizeof x); return x; }

static inline uint64_t bits_of_double(double x) { uint64_t bits; memcpy(&bits, &x, sizeof bits); return bits; }

static inline int is_finite_float(float x) { return bits_of(x) << 1 < 0xff000000u; } /* safe from -ffast-math */

static inline int is_nan_float(float x) { return bits_of(x) << 1 > 0xff000000u; }

static inline int is_finite_double(double x) { return bits_of_double(x) << 1 < 0xffe0000000000000u; }

static inline int is_nan_double(double x) { return bits_of_double(x) << 1 > 0xffe0000000000000u; }

/* From the 16 bits of a half-precision number. It has no branch, so that loops vectorise. */
static inline float from_half(uint32_t half) {
    const uint32_t size = half & 0x7fffu, is_tiny = 0u - (uint32_t)(size < 0x400u);
    const uint32_t tiny = bits_of((float)(int32_t)size * 5.9604645e-8f), normal = (size << 13) + 0x38000000u;
    return from_bits((tiny & is_tiny) | (normal & ~is_tiny) | (half & 0x8000u) << 16);
}
