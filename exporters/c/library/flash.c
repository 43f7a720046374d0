/* An AVR or an ESP8266 copies constants to RAM unless they are marked, and then reads them in its own way. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#elif defined ESP8266
#include <pgmspace.h>
#endif

#if defined __AVR__ && FLASHEND > 0xffff
/* Ordinary reads reach the first 64 KB, which is left to the constants of other code. */
#define IN_FLASH __attribute__((section(".text.constants"), aligned(2)))
#define ADDRESS(array, i) (pgm_get_far_address(array) + (uint32_t)(i) * sizeof array[0])
#define FROM_FLASH(what, at) pgm_read_##what##_far(at)
#define COPY_FROM_FLASH memcpy_PF
#elif defined __AVR__ || defined ESP8266
#define IN_FLASH PROGMEM
#define ADDRESS(array, i) (&array[i])
#define FROM_FLASH(what, at) pgm_read_##what(at)
#define COPY_FROM_FLASH memcpy_P
#endif

#ifdef IN_FLASH
#define READ(type, array, i) ((type)read_##type(ADDRESS(array, i)))
#else
#define IN_FLASH
#define READ(type, array, i) (array[i])
#endif
