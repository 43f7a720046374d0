/* Rules of bell-shaped sets. A cost is minus a logarithm. */

static int32_t gaussian_cost(size_t rule, size_t j, const int16_t *z)
{
    const size_t set = rule * N_CONDITIONS + j;
    const int32_t distance = times((int32_t)z[condition_feature(rule, j)] - centres[set], STEEPNESS(set));
    return (within(distance, ONE - 1) * within(distance, ONE - 1) + ((int32_t)1 << COST_BITS >> 1)) >> COST_BITS;
}

#if IS_YAGER
/* 1 - (sum misfit^lambda)^(1 / lambda), with the worst misfit so far factored out. */
static int32_t log_strength(size_t rule, const int16_t *z)
{
    int32_t total = 0, least_cost = MOST / 2, norm_cost, strength;
    for (size_t j = 0; j < N_CONDITIONS; j++) {
        const int32_t misfit = ONE - falling_power(times(ONE - falling_power(gaussian_cost(rule, j, z)), LOG_K));
        if (misfit == 0) continue;
        const int32_t cost = -log_two(misfit);
        if (cost < least_cost) {
            total = share_of(total, falling_power(times(least_cost - cost, LAMBDA)));
            least_cost = cost;
        }
        total += falling_power(times(cost - least_cost, LAMBDA));
    }
    if (total == 0) return 0;
    norm_cost = least_cost - times(log_two(total), ONE_OVER_LAMBDA);
    strength = norm_cost > 0 ? ONE - falling_power(norm_cost) : 0;
    return log_two(strength > STRENGTH_FLOOR ? strength : STRENGTH_FLOOR);
}
#else
/* The product, or the geometric mean: its root is part of the steepness and of COST_BITS. */
static int32_t log_strength(size_t rule, const int16_t *z)
{
    int32_t cost = 0;
    for (size_t j = 0; j < N_CONDITIONS; j++) cost = within(cost + gaussian_cost(rule, j, z), MOST);
    return -cost;
}
#endif

static void set_firing(const int16_t *z, int32_t *firing)
{
    for (size_t rule = 0; rule < N_RULES; rule++) firing[rule] = log_strength(rule, z) + LOG_COUNT(rule);
    softmax(firing, N_RULES);
}
