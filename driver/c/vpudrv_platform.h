/* What the driver needs from the CPU. vpudrv_arm.c has it for bare-metal AArch64 and ARMv7-A. */
#ifndef VPUDRV_PLATFORM_H
#define VPUDRV_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A moment at least this far ahead, in units that only vpudrv_has_passed needs to know. */
uint64_t vpudrv_deadline(uint32_t us);
bool vpudrv_has_passed(uint64_t deadline);
void vpudrv_delay_us(uint32_t us);

/* Complete every earlier access before any later one. */
void vpudrv_barrier(void);
/* Call after the CPU's last write and before the device starts. Includes a barrier. */
void vpudrv_sync_for_device(const void *data, size_t size);
/* Call after the device has finished and before the CPU's first read. Includes a barrier. */
void vpudrv_sync_for_cpu(const void *data, size_t size);

void vpudrv_irq_enable(void);
void vpudrv_irq_disable(void);
/* Returns once an interrupt is pending, even a masked one. So mask, test your flag, wait, and unmask. */
void vpudrv_wait_for_interrupt(void);

/* Define this to take interrupts. The start-up code saves every register, those of the FPU too. */
void vpudrv_irq_handler(void);

#ifdef __cplusplus
}
#endif

#endif
