/* Waits in every way that the C core answers, and prints all that it learns of the time. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "vpu_linux.h"

#define RAW_CLOCK_GETTIME (sizeof(long) == 8 ? 113 : 263)

static struct timespec shared_after_fork;
static char pages[8192] __attribute__((aligned(4096)));
static volatile int alarms;
static void on_alarm(int number) { alarms += !!number; }

static void show(const char *what, int result)
{
    printf("%s %d %d:", what, result, result ? errno : 0);
    for (clockid_t clock = 0; clock < 8; clock++) {
        struct timespec now;
        clock_gettime(clock, &now);
        printf(" %lld.%09ld", (long long)now.tv_sec, now.tv_nsec);
    }
    struct timeval day;
    gettimeofday(&day, NULL);
    printf(" %lld.%06ld\n", (long long)day.tv_sec, (long)day.tv_usec);
}

int main(void)
{
    struct timespec pause = { 0, 12345 }, now;
    show("nanosleep", nanosleep(&pause, NULL));
    show("raw", syscall(SYS_nanosleep, (long[]){ 0, 777 }, NULL));
    show("no time", nanosleep(&(struct timespec){ 0, 0 }, NULL));
    show("seconds", nanosleep(&(struct timespec){ 1, 5 }, NULL));
    show("too many", nanosleep(&(struct timespec){ 0, 1000000000 }, NULL));
    show("negative", nanosleep(&(struct timespec){ 0, -1 }, NULL));
    show("unmapped", syscall(SYS_nanosleep, 16, NULL));
    show("past", clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &pause, NULL));
    show("no clock", clock_gettime(31, &now));
    show("read-only", syscall(RAW_CLOCK_GETTIME, CLOCK_MONOTONIC, "sixteen bytes or more"));
    show("across pages", clock_gettime(CLOCK_MONOTONIC, (struct timespec *)(pages + 4096 - sizeof(time_t))));

    if (!fork())
        _exit(clock_gettime(CLOCK_REALTIME, &shared_after_fork));
    wait(NULL);
    show("the child's read", (int)shared_after_fork.tv_sec);

    signal(SIGALRM, on_alarm);
    ualarm(950, 0);
    int sleeps = 0;
    while (!usleep(100))
        sleeps++;
    printf("%d alarm after %d sleeps\n", alarms, sleeps);

    struct vpu vpu;
    vpu_open(&vpu);
    vpu_power_up(&vpu);
    show("job", vpu_infer(&vpu, IN_PHYS, OUT_PHYS, vpu_map(&vpu, OUT_PHYS, OUT_SIZE, PROT_READ | PROT_WRITE, 0)) < 0);
    return 0;
}
