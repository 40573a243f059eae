/* The console, command line and exit status, through Arm semihosting: a debugger or an emulator must be attached. */
#ifndef VPUDRV_HOST_H
#define VPUDRV_HOST_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void vpudrv_print(const char *text);

/* Knows %d %i %u %x %X %p %c %s %f and %%; the flags - and 0; a width; a precision for %f (at most 9) and %s;
 * and the lengths l, ll and z. At anything else it prints the rest of the format as it stands. */
__attribute__((format(printf, 1, 2))) void vpudrv_printf(const char *format, ...);

/* The program's name and its arguments, with spaces between. False if they do not fit. */
bool vpudrv_command_line(char *buffer, size_t size);

__attribute__((noreturn)) void vpudrv_exit(int status);

/* Names the offset of the vector, and exits with status 1. */
__attribute__((noreturn)) void vpudrv_unexpected_exception(unsigned vector);

#ifdef __cplusplus
}
#endif

#endif
