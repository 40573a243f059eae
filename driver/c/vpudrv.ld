/* One image at address 0, in RAM. The entry point comes first, so that a raw binary starts there too. */
ENTRY(_start)

MEMORY { RAM (rwx) : ORIGIN = 0x00000000, LENGTH = 1984M }

PHDRS {
    code PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    .text : {
        KEEP(*(.text.vpudrv_start))
        *(.text .text.*)
    } > RAM :code

    .rodata : ALIGN(16) { *(.rodata .rodata.*) } > RAM :code
    .note.gnu.build-id : { *(.note.gnu.build-id) } > RAM :code

    .data : ALIGN(4096) {
        __init_array_start = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(*(.init_array))
        __init_array_end = .;
        *(.data .data.* .got .got.*)
    } > RAM :data

    .bss (NOLOAD) : ALIGN(16) {
        __bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(16);
        __bss_end = .;
        . += 256K;
        __stack_top = .;
    } > RAM :data

    /DISCARD/ : { *(.note .note.* .comment .eh_frame .eh_frame_hdr .ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }
}
