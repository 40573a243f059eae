/* A vector table that calls on_irq() and on_exception(return_address). Without them it spins. */
    .text
    .global vectors
    .weak on_irq, on_exception
#ifdef __aarch64__
    .macro each operation
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,30
    \operation x\n, [sp, #8 * \n]
    .endr
    .endm

    .balign 2048
vectors:
    .rept 3
    b exception
    .balign 128
    b irq
    .balign 128
    b .
    .balign 128
    b .
    .balign 128
    .endr
irq:
    sub sp, sp, #256
    each str
    bl on_irq
    b leave
exception:
    sub sp, sp, #256
    each str
    mrs x0, elr_el1
    bl on_exception
    msr elr_el1, x0
leave:
    each ldr
    add sp, sp, #256
    eret
#else
    .syntax unified
    .arm
    .balign 32
vectors:
    b .
    b exception
    b exception
    b prefetch_abort
    b data_abort
    b .
    b irq
    b .
irq:
    ldr sp, =__stack_top + 0x1000
    sub lr, lr, #4
    push {r0-r3, r12, lr}
    bl on_irq
    ldm sp!, {r0-r3, r12, pc}^
data_abort:
    sub lr, lr, #4
prefetch_abort:
    sub lr, lr, #4
    ldr sp, =__stack_top + 0x2000
exception:
    push {r0-r3, r12, lr}
    mov r0, lr
    bl on_exception
    str r0, [sp, #20]
    ldm sp!, {r0-r3, r12, pc}^
#endif
    .type on_irq, %function
    .type on_exception, %function
on_irq:
on_exception:
    b .
