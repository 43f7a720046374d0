/* Short rules. Each threshold is worked out once. Some rule fits any row, so strengths need no logarithms. */
static void set_firing(const int16_t *z, int32_t *firing)
{
#if N_SPLITS
    uint16_t above[N_SPLITS];
    size_t next = 0;
    for (size_t k = 0; k < N_SPLITS; k++) {
        const int32_t distance = times((int32_t)z[split_features[k]] - thresholds[k], steepnesses[k]);
        const int32_t nearer_side = reciprocal(ONE + falling_power(distance < 0 ? -distance : distance));
        above[k] = (uint16_t)(distance < 0 ? ONE - nearer_side : nearer_side);
    }
    /* A rule's conditions end at a 0. k + 1 is "above split k", and minus that is "below". */
    for (size_t rule = 0; rule < N_RULES; rule++, next++) {
        int32_t strength = ONE;
        for (; conditions[next] != 0; next++) {
            const int32_t side = conditions[next];
            strength = (strength * (side > 0 ? above[side - 1] : ONE - above[-side - 1]) + ONE / 2) >> 15;
        }
        firing[rule] = strength;
    }
    normalise(firing, N_RULES);
#else
    (void)z;
    for (size_t rule = 0; rule < N_RULES; rule++) firing[rule] = ONE / N_RULES;
#endif
}
