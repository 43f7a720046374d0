/* Answers one reading from the room's sensors. Build: cc -O2 -I. occupancy.c occ.c -lm */
#include <stdio.h>

#include "occ.h"

int main(void)
{
    /* Temperature, Humidity, Light, CO2, HumidityRatio: the order that occ.h lists. */
    const float reading[OCC_N_FEATURES] = {22.4f, 27.2f, 480.0f, 900.0f, 0.0046f};
    const char *const classes[] = OCC_CLASS_NAMES;
    float probabilities[OCC_N_OUTPUTS];
    int unfamiliar;
    const int best = occ_predict_flagged(reading, probabilities, &unfamiliar);
    if (best < 0) {
        puts("a sensor gave no number");
        return 1;
    }
    if (unfamiliar) puts("check the sensors: this reading is unlike the training data");
    printf("occupied: %s (probability %.2f)\n", classes[best], probabilities[best]);
    return 0;
}
