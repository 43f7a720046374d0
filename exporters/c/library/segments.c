/* The place in the window of a segment's sample t. Past either end, the window goes on as its mirror image. */
static inline size_t in_segment(size_t segment, size_t t)
{
    const long place = FIRST_SEGMENT + (long)segment * SEGMENT_STEP + (long)t;
    if (FIRST_SEGMENT < 0 && (place < 0 || place >= WINDOW)) return (size_t)((place < 0 ? 0 : 2L * WINDOW) - 1 - place);
    return (size_t)place;
}
