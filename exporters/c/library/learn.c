/* Learning. The caller's state holds changes to the constant weights, so a state of all zeros is the model as exported. */

/* Sets each rule's share of all strength, and the outputs. Returns as PREDICT does. */
static int answer_with(const state_t *state, const real *z, real *firing, output_t *out)
{
    real sums[N_OUTPUTS] = {0}, strongest = 0, total = 0;
    for (size_t rule = 0; rule < N_RULES; rule++) {
        firing[rule] = rule_log_strength(rule, z);
        if (rule == 0 || firing[rule] > strongest) strongest = firing[rule];
    }
    for (size_t rule = 0; rule < N_RULES; rule++) total += firing[rule] = exponential(firing[rule] - strongest);
    for (size_t rule = 0; rule < N_RULES; rule++) {
        firing[rule] /= total;
        for (size_t c = 0; c < N_OUTPUTS; c++) {
            const real *changes = state->changes[rule][c];
            real score = rule_score(rule, c, z) + changes[N_TERMS];
            for (size_t j = 0; j < N_TERMS; j++) score += changes[j] * z[term_feature(rule, j)];
            sums[c] += firing[rule] * score;
        }
    }
    return decide(sums, 1, out);
}

int PREDICT_LEARNT(const state_t *state, const input_t *x, output_t *out)
{
    real z[N_FEATURES], firing[N_RULES];
    return read_features(x, z, REACH) ? answer_with(state, z, firing, out) : refuse(out);
}

/* One over the deviation of a term's feature, or 0 where the rule has no such term. */
static real term_scale(size_t rule, size_t j)
{
    return IS_TERM(rule * N_TERMS + j) ? feature_scales[term_feature(rule, j)] : 0;
}

static real standard_term(size_t rule, size_t j, const real *z)
{
    return (z[term_feature(rule, j)] - feature_means[term_feature(rule, j)]) * term_scale(rule, j);
}

/* A normalised gradient step. No error counts as more than 1, so nothing can grow without bound. */
static int learn_from(state_t *state, const input_t *x, const output_t *aims)
{
    real z[N_FEATURES], firing[N_RULES], norm = 0;
    output_t out[N_OUTPUTS];
    if (!read_features(x, z, REACH)) return -1;
    answer_with(state, z, firing, out);
    for (size_t rule = 0; rule < N_RULES; rule++) {
        real squares = bias_weights[rule];
        for (size_t j = 0; j < N_TERMS; j++) squares += standard_term(rule, j, z) * standard_term(rule, j, z);
        norm += firing[rule] * firing[rule] / COUNT(rule) * squares;
    }
    const real rate = larger(LAST_RATE, FIRST_RATE / (1 + (real)state->n_steps / HALVING_STEPS));
    for (size_t c = 0; c < N_OUTPUTS; c++) {
        const output_t error = (aims[c] - out[c]) / ERROR_UNIT(c);
        const real size = (real)(error > 1 ? 1 : error < -1 ? -1 : error) * rate * SCORE_UNIT / norm;
        for (size_t rule = 0; rule < N_RULES && c + 1 != FIRST_LEARNT_OUTPUT; rule++) {
            const real step = size * firing[rule] / COUNT(rule);
            real *changes = state->changes[rule][c], bias_change = step * bias_weights[rule];
            for (size_t j = 0; j < N_TERMS; j++) {
                const real change = step * standard_term(rule, j, z) * term_scale(rule, j);
                changes[j] += change;
                bias_change -= change * feature_means[term_feature(rule, j)];
            }
            changes[N_TERMS] += bias_change;
        }
    }
    if (state->n_steps < MOST_STEPS) state->n_steps++;
    return 0;
}

#if IS_CLASSIFIER
int LEARN(state_t *state, const input_t *x, int class_index)
{
    output_t aims[N_OUTPUTS] = {0};
    if (class_index < 0 || class_index >= N_OUTPUTS) return -1;
    aims[class_index] = 1;
    return learn_from(state, x, aims);
}
#else
int LEARN(state_t *state, const input_t *x, const output_t *targets)
{
    for (size_t c = 0; c < N_OUTPUTS; c++)
        if (!isfinite(targets[c])) return -1;
    return learn_from(state, x, targets);
}
#endif

void FORGET(state_t *state)
{
    memset(state, 0, sizeof *state);
}
