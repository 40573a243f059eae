/* The generic timer, caches and interrupt mask, at EL1 or in Supervisor mode. */
#include "vpudrv_platform.h"

#ifdef __aarch64__
#define READ_TICKS "isb; mrs %0, cntvct_el0"
#define READ_FREQUENCY "mrs %0, cntfrq_el0"
#define READ_CACHE_TYPE "mrs %0, ctr_el0"
#define READ_CONTROL "mrs %0, sctlr_el1"
#define CLEAN_LINE "dc cvac, %0"
#define CLEAN_AND_INVALIDATE_LINE "dc civac, %0"
#define UNMASK_IRQ "msr daifclr, #2; isb"
#define MASK_IRQ "msr daifset, #2"
#else
#define READ_TICKS "isb; mrrc p15, 1, %Q0, %R0, c14"
#define READ_FREQUENCY "mrc p15, 0, %0, c14, c0, 0"
#define READ_CACHE_TYPE "mrc p15, 0, %0, c0, c0, 1"
#define READ_CONTROL "mrc p15, 0, %0, c1, c0, 0"
#define CLEAN_LINE "mcr p15, 0, %0, c7, c10, 1"
#define CLEAN_AND_INVALIDATE_LINE "mcr p15, 0, %0, c7, c14, 1"
#define UNMASK_IRQ "cpsie i; isb"
#define MASK_IRQ "cpsid i"
#endif

#define DATA_CACHE_ON (1u << 2)
/* 2^40 / 10^6, rounded up. ARM32 has no divide instruction that every core has, and we link no library. */
#define PER_MILLION_Q40 1099512u

static uint64_t ticks(void)
{
    uint64_t count;
    __asm__ volatile(READ_TICKS : "=r"(count) : : "memory");
    return count;
}

uint64_t vpudrv_deadline(uint32_t us)
{
    uintptr_t frequency;
    __asm__ volatile(READ_FREQUENCY : "=r"(frequency));
    uint32_t ticks_per_us_q16 = (uint32_t)((uint64_t)(uint32_t)frequency * PER_MILLION_Q40 >> 24) + 1;
    return ticks() + ((uint64_t)us * ticks_per_us_q16 >> 16) + 1;
}

bool vpudrv_has_passed(uint64_t deadline)
{
    return ticks() > deadline;
}

void vpudrv_delay_us(uint32_t us)
{
    uint64_t deadline = vpudrv_deadline(us);
    while (!vpudrv_has_passed(deadline))
        continue;
}

void vpudrv_barrier(void)
{
    __asm__ volatile("dsb sy" : : : "memory");
}

static void maintain_cache(const void *data, size_t size, bool invalidate)
{
    uintptr_t control, cache_type;
    __asm__ volatile(READ_CONTROL : "=r"(control));
    __asm__ volatile(READ_CACHE_TYPE : "=r"(cache_type));
    vpudrv_barrier();
    if (!size || !(control & DATA_CACHE_ON))
        return;
    uintptr_t line_size = (uintptr_t)4 << (cache_type >> 16 & 0xf);
    uintptr_t line = (uintptr_t)data & ~(line_size - 1), last = ((uintptr_t)data + size - 1) & ~(line_size - 1);
    for (;; line += line_size) {
        if (invalidate)
            __asm__ volatile(CLEAN_AND_INVALIDATE_LINE : : "r"(line) : "memory");
        else
            __asm__ volatile(CLEAN_LINE : : "r"(line) : "memory");
        if (line == last)
            break;
    }
    vpudrv_barrier();
}

void vpudrv_sync_for_device(const void *data, size_t size)
{
    maintain_cache(data, size, false);
}

void vpudrv_sync_for_cpu(const void *data, size_t size)
{
    maintain_cache(data, size, true);
}

void vpudrv_irq_enable(void)
{
    __asm__ volatile(UNMASK_IRQ : : : "memory");
}

void vpudrv_irq_disable(void)
{
    __asm__ volatile(MASK_IRQ : : : "memory");
}

void vpudrv_wait_for_interrupt(void)
{
    __asm__ volatile("dsb sy; wfi" : : : "memory");
}
