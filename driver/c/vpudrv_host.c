#include "vpudrv_host.h"

#include <stdint.h>

enum { SYS_WRITE0 = 0x04, SYS_GET_CMDLINE = 0x15, SYS_EXIT = 0x18, SYS_EXIT_EXTENDED = 0x20 };
#define APPLICATION_EXIT 0x20026u

static uintptr_t semihost(uintptr_t operation, const void *parameter)
{
#ifdef __aarch64__
    register uintptr_t result __asm__("x0") = operation;
    register const void *argument __asm__("x1") = parameter;
    __asm__ volatile("hlt #0xf000" : "+r"(result) : "r"(argument) : "memory");
#else
    register uintptr_t result __asm__("r0") = operation;
    register const void *argument __asm__("r1") = parameter;
#ifdef __thumb__
    __asm__ volatile("svc #0xab" : "+r"(result) : "r"(argument) : "memory", "lr");
#else
    __asm__ volatile("svc #0x123456" : "+r"(result) : "r"(argument) : "memory", "lr");
#endif
#endif
    return result;
}

void vpudrv_print(const char *text)
{
    semihost(SYS_WRITE0, text);
}

bool vpudrv_command_line(char *buffer, size_t size)
{
    uintptr_t block[2] = { (uintptr_t)buffer, size };
    return semihost(SYS_GET_CMDLINE, block) == 0;
}

void vpudrv_exit(int status)
{
    uintptr_t block[2] = { APPLICATION_EXIT, (uintptr_t)status };
    /* On ARM32 only the extended call carries a status. */
    semihost(sizeof(uintptr_t) == 8 ? SYS_EXIT : SYS_EXIT_EXTENDED, block);
    for (;;)
        __asm__ volatile("wfi");
}

void vpudrv_unexpected_exception(unsigned vector)
{
    vpudrv_printf("unexpected exception at vector 0x%x\n", vector);
    vpudrv_exit(1);
}
