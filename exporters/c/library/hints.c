/* A loop over samples is fastest in a function of its own, with no call in it. -Os would do otherwise. */
#ifdef __GNUC__
#define APART __attribute__((noinline))
#define INLINE __attribute__((always_inline)) inline
#else
#define APART
#define INLINE inline
#endif
