/* A loop over samples is fastest in a function of its own, with no call in it. -Os would do otherwise. */
#ifdef __GNUC__
#define APART __attribute__((noinline))
#define INLINE __attribute__((always_inline)) inline
#else
#define APART
#define INLINE inline
#endif

/* With `volatile` it stays a loop. A compiler would call memmove, which takes more flash. */
static void move_down(volatile input_t *values, size_t by, size_t n) {
    for (; n > 0; n--, values++) values[0] = values[by];
}
