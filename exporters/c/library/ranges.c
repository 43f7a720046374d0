/* How far the furthest feature is from the middle of its range. It overwrites the features that no rule reads. */
static real distance_from_ranges(real *z)
{
    real furthest = 0;
#if N_SKIPPED
    for (size_t j = 0; j < N_SKIPPED; j++) z[skipped[j]] = (real)0.5;
#endif
    for (size_t j = 0; j < N_FEATURES; j++) furthest = larger(furthest, larger(z[j] - (real)0.5, (real)0.5 - z[j]));
    return furthest;
}
