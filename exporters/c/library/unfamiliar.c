float NOVELTY(const input_t *x)
{
    real z[N_FEATURES], novelty = 0;
    if (!read_features(x, z, NOVELTY_REACH)) return (float)NAN;
#ifdef RANGE_LIMIT
    novelty = larger(0, distance_from_ranges(z) - (real)0.5) / RANGE_LIMIT;
#endif
#ifdef NOVELTY_LIMIT
    novelty = larger(novelty, distance_from_training(z) / NOVELTY_LIMIT);
#endif
#ifdef N_WATCHED
    if (has_dead_channel(x)) novelty = larger(novelty, DEAD_NOVELTY);
#endif
#ifdef BLANK_LIMIT
    if (has_telling_blanks(x)) novelty = larger(novelty, DEAD_NOVELTY);
#endif
    return (float)novelty;
}

int UNFAMILIAR(const input_t *x)
{
    return !(NOVELTY(x) <= 1); /* true of NaN too */
}
