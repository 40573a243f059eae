/* Ends in the way that its argument names. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include "vpu.h"

#define IS(name) !strcmp(argv[1], name)
#define RW (PROT_READ | PROT_WRITE)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char megabyte[1 << 20];
static void *take_lock(void *unused) { return pthread_mutex_lock(&lock) ? unused : NULL; }

static int recurse(volatile char *previous)
{
    volatile char frame[4000] = { *previous };
    return recurse(frame) + frame[0];
}

int main(int argc, char **argv)
{
    int fd = open("/dev/mem", O_RDWR | O_SYNC);
    pthread_t thread;
    printf("started\n");
    if (IS("abort")) abort(); /* abort */
    assert(!(IS("assert"))); /* assert */
    if (IS("trap")) __builtin_trap();
    if (IS("null")) return *(volatile int *)(uintptr_t)(argc - 2); /* null */
    if (IS("jump")) ((void (*)(void))(uintptr_t)(argc - 2))();
    if (IS("overflow")) return recurse(megabyte);
    if (IS("pause")) pause(); /* pause */
    if (IS("spin")) for (;;) __asm__ volatile("");
    if (IS("doze")) for (;;) sleep(1);
    if (IS("oversleep")) sleep(3600);
    if (IS("alarm")) for (alarm(2);;) __asm__ volatile("");
    if (IS("ptrace")) syscall(SYS_ptrace, 0, 0, 0, 0); /* ptrace */
    if (IS("unnumbered")) syscall(999);
    if (IS("system")) return system("true");
    if (IS("flood")) for (;;) write(1, megabyte, sizeof megabyte);
    if (IS("missing")) return !fopen("frame.nv12", "r");
    if (IS("descriptors")) {
        while (dup(1) >= 0) fd++;
        printf("%d %d\n", fd, errno);
    }
    if (IS("deadlock")) {
        take_lock(NULL);
        pthread_create(&thread, NULL, take_lock, NULL);
        pthread_join(thread, NULL); /* join */
    }
    if (IS("physical")) return REG((uintptr_t)VPU_CORE_BASE, RSTN); /* physical */
    if (IS("read-only")) REG(mmap(0, 4096, PROT_READ, MAP_SHARED, fd, VPU_CORE_BASE), RSTN) = 1; /* read-only */
    if (IS("kernel-ram")) REG(mmap(0, 4096, RW, MAP_SHARED, fd, 0x1000), RSTN) = 1; /* kernel-ram */
    if (IS("private")) REG(mmap(0, 4096, RW, MAP_PRIVATE, fd, VPU_CORE_BASE), RSTN) = 1;
    if (IS("unaligned")) REG(mmap(0, 4, RW, MAP_SHARED, fd, VPU_CORE_BASE + RSTN), RSTN) = 1; /* unaligned */
    if (IS("unmapped")) {
        void *core = mmap(0, 4096, RW, MAP_SHARED, fd, VPU_CORE_BASE);
        REG(core, RSTN) = 1;
        munmap(core, 4096);
        REG(core, CLK_EN) = 1; /* unmapped */
    }
#ifdef __aarch64__
    if (IS("raw")) return syscall(SYS_mmap, 0, 4, RW, MAP_SHARED, fd, VPU_CORE_BASE + RSTN) == -1; /* raw */
#endif
    return 0;
}
