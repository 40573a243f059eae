/* Kernel style: readl and writel, one mapping for all three blocks, a poll that sleeps and has no timeout.
 * An argument names a mistake to make. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "vpu.h"

#define IS(name) (argc > 1 && !strcmp(argv[1], name))

static char *base;
static char static_frame[4096];

static __attribute__((noinline)) void writel(uint32_t value, unsigned offset)
{
    __sync_synchronize();
    REG(base, offset) = value;
}

static __attribute__((noinline)) uint32_t readl(unsigned offset) { return REG(base, offset); }

int main(int argc, char **argv)
{
    char stack_frame[4096];
    int fd = open("/dev/mem", O_RDWR | O_SYNC);
    base = mmap(NULL, 0x3000, PROT_READ | PROT_WRITE, MAP_SHARED, fd, VPU_CORE_BASE);
    struct result *out = mmap(NULL, OUT_SIZE, PROT_READ, MAP_SHARED, fd, OUT_PHYS);
    close(fd);
    writel(1, RSTN);
    writel(1, CLK_EN);
    if (!IS("hasty"))
        while (!(readl(0x28) & 1))
            usleep(50);
    void *input = IS("stack") ? stack_frame : IS("static") ? static_frame : IS("mapped") ? (void *)out : NULL;
    writel(input ? (uintptr_t)input : IN_PHYS, 0x1000 + DMA_SRC); /* first */
    writel(MODEL_PHYS, 0x1000 + DMA_DST);
    writel(OUT_PHYS, 0x1000 + DMA_OUT);
    writel(TASK_CNN, TASK_CFG);
    if (!IS("no-start"))
        writel(START_FLUSH, START); /* go */
    while (!(readl(0x2000 + INT_STATUS) & ST_DONE)) /* poll */
        usleep(100);
    printf("%d boxes\n", out->count);
    return 0;
}
