/* Answers a stream of samples, as "ax,ay,az,wx,wy,wz" on each line. Build: cc -O2 -I. examples/watch.c watch.c -lm */
#include <stdio.h>

#include "watch.h"

int main(void)
{
    static watch_stream_t stream;
    const char *const exercises[] = WATCH_CLASS_NAMES;
    float x[WATCH_N_CHANNELS], probabilities[WATCH_N_OUTPUTS];
    while (scanf("%f,%f,%f,%f,%f,%f", &x[0], &x[1], &x[2], &x[3], &x[4], &x[5]) == WATCH_N_CHANNELS) {
        int unfamiliar;
        const int best = watch_push_flagged(&stream, x, probabilities, &unfamiliar);
        if (best == WATCH_WAITING) continue;
        if (unfamiliar) puts("check the sensors");
        else printf("samples %lu to %lu: %s\n", stream.first_row, stream.last_row, exercises[best]);
    }
    return 0;
}
