/* Whether filling in makes up too much: all that the rules read, or a value whose absence says something. */
static int has_telling_blanks(const input_t *x)
{
    int32_t total = 0;
    for (size_t i = 0; i < N_FEATURES && total < BLANK_LIMIT; i++)
        if (IS_BLANK(x, i)) total += blank_weights[i];
    return total >= BLANK_LIMIT;
}
