static inline real from_half(uint16_t half)
{
    const uint32_t magnitude = half & 0x7fffu;
    const uint32_t normal = (magnitude << 13) + 0x38000000u, sign = (uint32_t)(half & 0x8000u) << 16;
    const float tiny = (float)(int32_t)magnitude * 5.9604645e-8f;
    const uint32_t is_tiny = 0u - (uint32_t)(magnitude < 0x400u);
    uint32_t bits;
    float value;
    memcpy(&bits, &tiny, sizeof bits);
    bits = (bits & is_tiny) | (normal & ~is_tiny) | sign;
    memcpy(&value, &bits, sizeof value);
    return value;
}
