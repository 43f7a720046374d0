/* SparseTSK regression model, written by tsk-edge. */
#ifndef WOOD_TSK_EDGE_H
#define WOOD_TSK_EDGE_H

#define WOOD_EXPORT_ID 0xa792054cul /* the source file has the same */
#include <stdint.h>

#define WOOD_N_FEATURES 2
#define WOOD_N_OUTPUTS 1

typedef int32_t wood_input_t;
typedef int32_t wood_output_t;

/* The order of x. To use it: const char *names[] = WOOD_FEATURE_NAMES; */
#define WOOD_FEATURE_NAMES { \
    /* 0 */ "kind", \
    /* 1 */ "load", \
}

/* x[0] is a category: pass the code from one of these pairs. */
#define WOOD_CATEGORY_0 { \
    {0, "beech"}, \
    {1, "oak"}, \
}

/* Pass each value as a whole number of steps from its offset: (value - offset) / step, rounded.
   Stop at WOOD_MOST_INPUT on either side, and do not let it wrap around. */
#define WOOD_INPUT_STEPS { \
    /* "kind" */ 1.0, \
    /* "load" */ 0.0001, \
}
#define WOOD_INPUT_OFFSETS { \
    /* "kind" */ 0.0, \
    /* "load" */ 0.0, \
}
#define WOOD_MOST_INPUT 1073741823
#define WOOD_MISSING (-2147483647 - 1)
#define WOOD_NO_ANSWER (-2147483647 - 1)

/* An output n stands for offset + n * step. */
#define WOOD_OUTPUT_STEPS { \
    /* "prediction" */ 0.0001, \
}
#define WOOD_OUTPUT_OFFSETS { \
    /* "prediction" */ 0.0, \
}

/* In the outputs' steps: the truth is this near to the prediction for so many rows in 100. */
#define WOOD_HALF_WIDTHS_50 {1}
#define WOOD_HALF_WIDTHS_80 {2}
#define WOOD_HALF_WIDTHS_90 {3}
#define WOOD_HALF_WIDTHS_95 {3}
#define WOOD_HALF_WIDTHS_99 {4}

#ifdef __cplusplus
extern "C" {
#endif

/* Takes one row in the units above, sets `out` to the prediction, and returns 0.
   For a row with WOOD_MISSING or an unknown code, sets `out` to WOOD_NO_ANSWER and returns -1.
   It keeps no state, uses no heap, and cannot overflow. */
int wood_predict(const wood_input_t *x, wood_output_t *out);

/* 1 where the answer should not be trusted, as the row is unlike those of training or has none. Else 0. */
int wood_unfamiliar(const wood_input_t *x);

#ifdef __cplusplus
}
#endif

#endif
