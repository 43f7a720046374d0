/* MHTSK. Heads go BLOCK at a time and lie innermost in every array, so that the loops over them vectorise. */

/* A rule's strength is 2^(linear + quadratic). The two stay apart until rules are compared,
   as on rows far out of range the quadratic part would swallow the other. */
typedef struct {
    real linear[PER_HEAD][BLOCK];
    real quadratic[ONE_SPREAD ? 1 : PER_HEAD][BLOCK];
    real outputs[PER_HEAD * N_OUTPUTS][BLOCK];
} block_sums;

static void sum_block(size_t block, const real *z, block_sums *sums)
{
    real read[BLOCK];
    size_t line, k, j;
    memset(sums, 0, sizeof *sums);
    for (line = block * HEAD_SIZE; line < (block + 1) * HEAD_SIZE; line++) {
        for (j = 0; j < BLOCK; j++) read[j] = z[features[line * BLOCK + j]];
#if ONE_SPREAD
        for (j = 0; j < BLOCK; j++) sums->quadratic[0][j] += read[j] * read[j];
#endif
        for (k = 0; k < PER_HEAD; k++) {
            const size_t first = (line * PER_HEAD + k) * BLOCK;
            for (j = 0; j < BLOCK; j++) {
#if ONE_SPREAD
                sums->linear[k][j] += read[j] * centre_at(first + j);
#else
                const real distance = read[j] - centre_at(first + j);
                sums->quadratic[k][j] += distance * distance * steepness_at(first + j);
#endif
            }
        }
        for (k = 0; k < PER_HEAD * N_OUTPUTS; k++) {
            const size_t first = (line * PER_HEAD * N_OUTPUTS + k) * BLOCK;
            for (j = 0; j < BLOCK; j++) sums->outputs[k][j] += read[j] * weight_at(first + j);
        }
    }
}

/* Adds each rule's scores, times its strength, to `scores`. Returns the sum of the strengths.
   Strengths are relative to the strongest rule so far. */
static real add_rules(const real *z, real *scores)
{
    block_sums sums;
    real total = 0, best_linear = 0, best_quadratic = 0;
    size_t block, j, k, c, rule = 0;
    for (block = 0; block * BLOCK < N_HEADS; block++) {
        sum_block(block, z, &sums);
        for (j = 0; j < BLOCK && rule < N_HEADS * PER_HEAD; j++) {
            for (k = 0; k < PER_HEAD; k++, rule++) {
                const real linear = rule_offsets[rule] - 2 * SHARED_STEEPNESS * sums.linear[k][j];
                const real quadratic = sums.quadratic[ONE_SPREAD ? 0 : k][j];
                const real lead = (linear - best_linear) + SHARED_STEEPNESS * (quadratic - best_quadratic);
                real strength = power_of_two(lead < 0 ? lead : -lead);
                if (lead > 0 || rule == 0) {
                    total *= strength;
                    for (c = 0; c < N_OUTPUTS; c++) scores[c] *= strength;
                    best_linear = linear;
                    best_quadratic = quadratic;
                    strength = 1;
                }
                total += strength;
                for (c = 0; c < N_OUTPUTS; c++) {
                    const size_t at = rule * N_OUTPUTS + c;
                    scores[c] += strength * (sums.outputs[k * N_OUTPUTS + c][j] * weight_step_at(at) + biases[at]);
                }
            }
        }
    }
    return total;
}
