/* Runs CALL on each row of the file "rows", on an emulated Cortex-M0, and writes what it gave and took to "results".
   A row is its number of values, n, and then the values, x. CALL's own results go in `out`. */
#include <stdint.h>
#include "model.h"
#include "call.h"

#define TIMER(at) (*(volatile uint32_t *)(0x40008000 + (at)))
#define CLOCK() (TIMER(0x40) = 1, TIMER(0x540))
#define WATCHED_WORDS 16384
#define UNTOUCHED 0xa5a5a5a5
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, TO_READ = 1, TO_WRITE = 5 };

static model_input_t x[MOST_VALUES];
static struct { int32_t index, flag, ticks; model_output_t out[N_OUTPUTS]; } result;

static inline __attribute__((always_inline)) int semihost(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#define HOST(call, a, b, c) semihost(call, (const uintptr_t[]){(uintptr_t)(a), (uintptr_t)(b), (c)})

void start(void) {
    extern uint32_t data_load[], data_start[], data_end[];
    for (uint32_t *from = data_load, *to = data_start; to < data_end;) *to++ = *from++;
    const int rows = HOST(OPEN, "rows", TO_READ, 4), results = HOST(OPEN, "results", TO_WRITE, 7);
    volatile uint32_t *top, *deepest;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (deepest = top; deepest > top - WATCHED_WORDS;) *--deepest = UNTOUCHED;
    TIMER(0x508) = 3, TIMER(0x510) = 0, TIMER(0) = 1; /* 32 bits, at 16 MHz */

    for (int32_t n; HOST(READ, rows, &n, sizeof n) == 0;) {
        HOST(READ, rows, x, n * sizeof *x);
        model_output_t *out = result.out;
        int flag = 0;
        const uint32_t began = CLOCK();
        result.index = CALL;
        result.ticks = CLOCK() - began;
        result.flag = flag;
        HOST(WRITE, results, &result, sizeof result);
    }

    while (deepest < top && *deepest == UNTOUCHED) deepest++;
    const int32_t ending[] = {4 * (top - deepest), STATE_BYTES};
    HOST(WRITE, results, ending, sizeof ending);
    semihost(EXIT, (const void *)0x20026);
}

__attribute__((section(".vectors"))) const struct { uint32_t stack; void (*start)(void); } vectors = {0x20100000, start};
