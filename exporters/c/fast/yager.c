/* AYATSK. Sums run in LANES separate parts, as a compiler may not reorder one float sum to vectorise it. */

static real add_lanes(const real *lanes)
{
    real total = 0;
    size_t j;
    for (j = 0; j < LANES; j++) total += lanes[j];
    return total;
}

/* Sets logs[j] to log2(1 - membership) for `count` features, and returns the largest. */
static real log_misfits(const real *z, size_t first_set, size_t count, real *logs)
{
    real_bits_t closest = MOST_NEGATIVE_BITS;
    real largest;
    size_t j;
    for (j = 0; j < count; j++) {
        const real distance = z[j] - centre_at(first_set + j);
        const real gap = 1 - power_of_two(distance * distance * steepness_at(first_set + j));
        const real value = log_two(misfit(gap));
        real_bits_t bits;
        logs[j] = value;
        memcpy(&bits, &value, sizeof bits);
        closest = bits < closest ? bits : closest; /* numbers up to 0 order as their bits do, reversed */
    }
    memcpy(&largest, &closest, sizeof largest);
    return largest;
}

/* The Yager T-norm, 1 - (sum misfit^lambda)^(1 / lambda), with the largest misfit so far factored out. */
static real strength_of(size_t rule, const real *z)
{
    real logs[BLOCK], lanes[LANES] = {0}, largest = -2000, log_norm, strength;
    size_t start, i, j;
    for (start = 0; start < N_FEATURES; start += BLOCK) {
        const size_t count = N_FEATURES - start < BLOCK ? N_FEATURES - start : BLOCK;
        const real block_largest = log_misfits(z + start, rule * N_FEATURES + start, count, logs);
        if (block_largest > largest) {
            const real shrink = power_of_two(LAMBDA * (largest - block_largest));
            for (j = 0; j < LANES; j++) lanes[j] *= shrink;
            largest = block_largest;
        }
        for (j = 0; j < count; j++) logs[j] = power_of_two(LAMBDA * (logs[j] - largest));
        for (i = 0; i + LANES <= count; i += LANES)
            for (j = 0; j < LANES; j++) lanes[j] += logs[i + j];
        for (j = 0; j < count % LANES; j++) lanes[j] += logs[i + j];
    }
    log_norm = largest + log_two(add_lanes(lanes)) / LAMBDA;
    strength = log_norm < 0 ? 1 - power_of_two(log_norm) : 0;
    return strength > STRENGTH_FLOOR ? strength : STRENGTH_FLOOR;
}

static real weighted_sum(size_t first_weight, const real *z)
{
    real lanes[LANES] = {0};
    size_t i, j;
    for (i = 0; i + LANES <= N_FEATURES; i += LANES)
        for (j = 0; j < LANES; j++) lanes[j] += weight_at(first_weight + i + j) * z[i + j];
#if N_FEATURES % LANES
    for (j = 0; j < N_FEATURES % LANES; j++) lanes[j] += weight_at(first_weight + i + j) * z[i + j];
#endif
    return add_lanes(lanes);
}

/* Adds each rule's scores, times its strength, to `scores`. Returns the sum of the strengths. */
static real add_rules(const real *z, real *scores)
{
    real total = 0;
    size_t rule, c;
    for (rule = 0; rule < N_RULES; rule++) {
        const real strength = strength_of(rule, z) * count_at(rule);
        total += strength;
        for (c = 0; c < N_OUTPUTS; c++) {
            const size_t at = rule * N_OUTPUTS + c;
            scores[c] += strength * (weighted_sum(at * N_FEATURES, z) * weight_step_at(at) + biases[at]);
        }
    }
    return total;
}
