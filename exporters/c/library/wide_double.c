#include <float.h>
#if DBL_MANT_DIG < 53
#error "This model needs a double of 8 bytes, which this compiler lacks; try --arithmetic fixed"
#endif
