/* The entry point of a Linux program that has no C library. */
#include "vpudrv_host.h"

int main(void);

void _start(void)
{
    vpudrv_exit(main());
}
