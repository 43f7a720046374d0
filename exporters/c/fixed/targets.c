/* Turns scores into the outputs' units. */
static int apply_link(int32_t *values)
{
    for (size_t c = 0; c < N_OUTPUTS; c++) values[c] = times(values[c], link_gains[c]) + link_offsets[c];
    return 0;
}
