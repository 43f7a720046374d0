/* The rules, one after another. */

static real rule_log_strength(size_t rule, const real *z)
{
    real log_memberships[N_CONDITIONS];
    for (size_t j = 0; j < N_CONDITIONS; j++) {
        const size_t set = rule * N_CONDITIONS + j;
        log_memberships[j] = log_membership((z[condition_feature(rule, j)] - centre_at(set)) / spread_at(set));
    }
    return log_strength(log_memberships) + log_count_at(rule);
}

static real rule_score(size_t rule, size_t output, const real *z)
{
    const size_t line = rule * N_OUTPUTS + output;
    term_sum_t sum = 0;
    for (size_t j = 0; j < N_TERMS; j++) sum += weight_at(line * N_TERMS + j) * z[term_feature(rule, j)];
    return (real)sum * weight_step_at(line) + biases[line];
}

/* Adds each rule's scores, times its strength, to `scores`. Returns the sum of the strengths.
   Strengths are relative to the strongest rule so far, as on their own they could all underflow. */
static real add_rules(const real *z, real *scores)
{
    real total = 0, strongest = 0;
    for (size_t rule = 0; rule < N_RULES; rule++) {
        const real current = rule_log_strength(rule, z);
        if (rule == 0 || current > strongest) {
            const real shrink = exponential(strongest - current);
            total *= shrink;
            for (size_t c = 0; c < N_OUTPUTS; c++) scores[c] *= shrink;
            strongest = current;
        }
        const real strength = exponential(current - strongest);
        total += strength;
        for (size_t c = 0; c < N_OUTPUTS; c++) scores[c] += strength * rule_score(rule, c, z);
    }
    return total;
}
