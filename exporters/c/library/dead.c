/* Whether a channel that always moved in training stands still for the whole window. */
static int has_dead_channel(const input_t *x)
{
    for (size_t j = 0; j < N_WATCHED; j++) {
        const input_t *first = x + watched[j];
        size_t t = 1;
        while (t < WINDOW && first[t * N_CHANNELS] == first[0]) t++;
        if (t == WINDOW) return 1;
    }
    return 0;
}
