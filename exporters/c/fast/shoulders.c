/* Short rules. Each distinct condition is worked out once, and rules lie innermost so that loops over them vectorise. */

static void set_strengths(const real *z, real *strengths)
{
    real logs[N_DISTINCT], strongest; /* to base 2 */
    for (size_t k = 0; k < N_DISTINCT; k++) logs[k] = z[features[k]];
    for (size_t k = 0; k < N_DISTINCT; k++) {
        const real distance = (logs[k] - centre_at(k)) / spread_at(k) * (real)1.4426950408889634;
        const real minus_size = -larger(distance, -distance);
        logs[k] = (distance + minus_size) / 2 - log_two(1 + power_of_two(minus_size));
    }
    for (size_t r = 0; r < N_RULES; r++) {
        strengths[r] = 0;
        for (size_t j = 0; j < N_CONDITIONS; j++) strengths[r] += logs[conditions[r * N_CONDITIONS + j]];
    }
    strongest = strengths[0];
    for (size_t r = 0; r < N_RULES; r++) strongest = larger(strongest, strengths[r]);
    for (size_t r = 0; r < N_RULES; r++) strengths[r] = power_of_two(strengths[r] - strongest);
}

/* Adds each rule's scores, times its strength, to `scores`. Returns the sum of the strengths. */
static real add_rules(const real *z, real *scores)
{
    real strengths[N_RULES], sums[N_RULES], total = 0;
    set_strengths(z, strengths);
    for (size_t r = 0; r < N_RULES; r++) total += strengths[r];
    for (size_t c = FIRST_OUTPUT; c < N_OUTPUTS; c++) {
        for (size_t r = 0; r < N_RULES; r++) sums[r] = 0;
        for (size_t t = 0; t < N_TERMS; t++) {
            const size_t first = ((c - FIRST_OUTPUT) * N_TERMS + t) * N_RULES;
            for (size_t r = 0; r < N_RULES; r++) sums[r] += weight_at(first + r) * z[term_feature(t, r)];
        }
        for (size_t r = 0; r < N_RULES; r++) {
            const size_t line = r * N_OUTPUTS + c;
            scores[c] += strengths[r] * (sums[r] * weight_step_at(line) + biases[line]);
        }
    }
    return total;
}
