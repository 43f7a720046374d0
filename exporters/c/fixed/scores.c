#define N_EQUATIONS (N_OUTPUTS - FIRST_OUTPUT) /* of two classes, the first may keep a score of 0 */

/* TERM_BITS is such that no features take a sum past MOST.
   Equations lie innermost, which suits a core with few registers. */
static void set_rule_scores(size_t rule, const int16_t *z, int32_t *sums)
{
    size_t next = rule * (N_TERMS + 1) * N_EQUATIONS;
    for (size_t c = 0; c < N_EQUATIONS; c++) sums[c] = weights[next++] * RANGE >> TERM_BITS; /* the biases */
    for (size_t j = 0; j < N_TERMS; j++) {
        const int32_t feature = z[term_feature(rule, j)];
        for (size_t c = 0; c < N_EQUATIONS; c++) sums[c] += weights[next++] * feature >> TERM_BITS;
    }
}

/* Adds the rules' scores, weighted by their firing. */
static void add_scores(const int16_t *z, int32_t *scores)
{
    int32_t firing[N_RULES], sums[N_EQUATIONS];
    set_firing(z, firing);
    for (size_t rule = 0; rule < N_RULES; rule++) {
        if (firing[rule] == 0) continue;
        set_rule_scores(rule, z, sums);
        for (size_t c = 0; c < N_EQUATIONS; c++) scores[FIRST_OUTPUT + c] += share_of(sums[c], firing[rule]);
    }
}
