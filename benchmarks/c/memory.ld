/* A micro:bit with a megabyte of RAM, so that the driver can hold any clip. */
MEMORY { flash : ORIGIN = 0, LENGTH = 256K   ram : ORIGIN = 0x20000000, LENGTH = 1M }
ENTRY(start)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > ram AT > flash
    data_load = LOADADDR(.data);
    .bss : { *(.bss*) *(COMMON) } > ram
}
