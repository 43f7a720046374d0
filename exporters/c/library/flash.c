/* An AVR copies constants to RAM unless they are marked, and then needs other instructions to read them. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#define READ(type, element) ((type)read_##type(&(element)))
#else
#define IN_FLASH
#define READ(type, element) (element)
#endif
