/* Start-up: mask interrupts, set up the FPU, vectors and stack, clear BSS, run constructors, and exit with main's
 * result. An IRQ calls vpudrv_irq_handler; any other exception calls vpudrv_unexpected_exception with its vector. */
    .section .text.vpudrv_start, "ax"
    .global _start
    .type _start, %function
    .weak vpudrv_irq_handler
    .type vpudrv_irq_handler, %function

#ifdef __aarch64__

#define IRQ_VECTOR 0x280
#define FRAME_SIZE (24 * 8 + 32 * 16)

    .macro address_of register, symbol
    adrp \register, \symbol
    add  \register, \register, :lo12:\symbol
    .endm

_start:
    msr  daifset, #0xf
    msr  spsel, #1
    mov  x0, #(3 << 20)
    msr  cpacr_el1, x0
    address_of x0, vectors
    msr  vbar_el1, x0
    isb
    address_of x0, __stack_top
    mov  sp, x0
    address_of x0, __bss_start
    address_of x1, __bss_end
1:  cmp  x0, x1
    b.hs 2f
    stp  xzr, xzr, [x0], #16
    b    1b
2:  address_of x19, __init_array_start
    address_of x20, __init_array_end
3:  cmp  x19, x20
    b.hs 4f
    ldr  x0, [x19], #8
    blr  x0
    b    3b
4:  bl   main
    bl   vpudrv_exit
    .size _start, . - _start

/* Moves the registers that a C function may change, but x0 and x1, between the CPU and the frame. */
    .macro transfer pair, vectors
    \pair x2, x3, [sp, #16]
    \pair x4, x5, [sp, #32]
    \pair x6, x7, [sp, #48]
    \pair x8, x9, [sp, #64]
    \pair x10, x11, [sp, #80]
    \pair x12, x13, [sp, #96]
    \pair x14, x15, [sp, #112]
    \pair x16, x17, [sp, #128]
    \pair x18, x30, [sp, #144]
    add  x0, sp, #192
    \vectors {v0.2d-v3.2d}, [x0], #64
    \vectors {v4.2d-v7.2d}, [x0], #64
    \vectors {v8.2d-v11.2d}, [x0], #64
    \vectors {v12.2d-v15.2d}, [x0], #64
    \vectors {v16.2d-v19.2d}, [x0], #64
    \vectors {v20.2d-v23.2d}, [x0], #64
    \vectors {v24.2d-v27.2d}, [x0], #64
    \vectors {v28.2d-v31.2d}, [x0], #64
    .endm

    .type irq_entry, %function
irq_entry:
    sub  sp, sp, #FRAME_SIZE
    stp  x0, x1, [sp]
    transfer stp, st1
    mrs  x0, fpsr
    mrs  x1, fpcr
    stp  x0, x1, [sp, #160]
    bl   vpudrv_irq_handler
    ldp  x0, x1, [sp, #160]
    msr  fpsr, x0
    msr  fpcr, x1
    transfer ldp, ld1
    ldp  x0, x1, [sp]
    add  sp, sp, #FRAME_SIZE
    eret
    .size irq_entry, . - irq_entry

vpudrv_irq_handler:
    mov  x0, #IRQ_VECTOR
    b    vpudrv_unexpected_exception

    .balign 2048
vectors:
    .set offset, 0
    .rept 16
    .balign 128
    .if offset == IRQ_VECTOR
    b    irq_entry
    .else
    mov  x0, #offset
    b    vpudrv_unexpected_exception
    .endif
    .set offset, offset + 128
    .endr

#else

#define IRQ_VECTOR 0x18
#define SUPERVISOR_MODE 0x13

    .syntax unified
    .arm
    .fpu vfpv3

_start:
    cpsid if, #SUPERVISOR_MODE
    mov  r0, #(0xf << 20)
    mcr  p15, 0, r0, c1, c0, 2      /* CPACR */
    ldr  r0, =vectors
    mcr  p15, 0, r0, c12, c0, 0     /* VBAR */
    isb
    mov  r0, #(1 << 30)
    vmsr fpexc, r0
    ldr  sp, =__stack_top
    ldr  r0, =__bss_start
    ldr  r1, =__bss_end
    mov  r2, #0
1:  cmp  r0, r1
    strlo r2, [r0], #4
    blo  1b
    ldr  r4, =__init_array_start
    ldr  r5, =__init_array_end
3:  cmp  r4, r5
    bhs  4f
    ldr  r0, [r4], #4
    blx  r0
    b    3b
4:  bl   main
    bl   vpudrv_exit
    .size _start, . - _start

/* Runs on the Supervisor stack, so that IRQ mode needs none of its own. */
    .type irq_entry, %function
irq_entry:
    sub  lr, lr, #4
    srsdb sp!, #SUPERVISOR_MODE
    cps  #SUPERVISOR_MODE
    push {r0-r6, r12, lr}
    mov  r4, sp
    bic  sp, sp, #7
    vmrs r5, fpscr
    vmrs r6, mvfr0
    and  r6, r6, #0xf               /* 2 on a core with 32 double registers */
    vpush {d0-d7}
    cmp  r6, #2
    vpusheq {d16-d31}
    bl   vpudrv_irq_handler
    cmp  r6, #2
    vpopeq {d16-d31}
    vpop {d0-d7}
    vmsr fpscr, r5
    mov  sp, r4
    pop  {r0-r6, r12, lr}
    rfeia sp!
    .size irq_entry, . - irq_entry

vpudrv_irq_handler:
    mov  r0, #IRQ_VECTOR
    b    unexpected

/* Each vector is a `bl`, so that the link register says which was taken. */
other_entry:
    ldr  r0, =vectors + 4
    sub  r0, lr, r0
unexpected:
    cps  #SUPERVISOR_MODE
    bic  sp, sp, #7
    bl   vpudrv_unexpected_exception
    .ltorg

    .balign 32
vectors:
    .rept 6
    bl   other_entry
    .endr
    b    irq_entry
    bl   other_entry

#endif

    .section .note.GNU-stack, "", %progbits
