/* Sleeps for 20 ms in every way, and prints how many microseconds each took. */
#define _GNU_SOURCE
#include <poll.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define TIME(name, ...) do { usleep(1); long long start = now(CLOCK_MONOTONIC); __VA_ARGS__; \
    printf("%s %lld\n", name, now(CLOCK_MONOTONIC) - start); } while (0)

static long long now(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000LL + t.tv_nsec / 1000;
}

static long long time_of_day(void)
{
    struct timeval t;
    gettimeofday(&t, NULL);
    return t.tv_sec * 1000000LL + t.tv_usec;
}

static struct timespec *soon(clockid_t clock)
{
    static struct timespec t;
    long long end = now(clock) + 20000;
    t = (struct timespec){ end / 1000000, end % 1000000 * 1000 };
    return &t;
}

int main(void)
{
    struct timespec span = { 0, 20000000 };
    struct itimerspec twice = { { 0, 10000000 }, { 0, 10000000 } };
    struct epoll_event event;
    int set = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t count;
    sem_t never;
    sem_init(&never, 0, 0);
    TIME("usleep", usleep(20000));
    TIME("nanosleep", nanosleep(&span, NULL));
    TIME("monotonic", clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, soon(CLOCK_MONOTONIC), NULL));
    TIME("realtime", clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, soon(CLOCK_REALTIME), NULL));
    TIME("select", select(0, NULL, NULL, NULL, &(struct timeval){ 0, 20000 }));
    TIME("pselect", pselect(0, NULL, NULL, NULL, &span, NULL));
    TIME("poll", poll(NULL, 0, 20));
    TIME("ppoll", ppoll(NULL, 0, &span, NULL));
    TIME("epoll", epoll_wait(set, &event, 1, 20));
    TIME("semaphore", sem_timedwait(&never, soon(CLOCK_REALTIME)));
    TIME("timerfd", timerfd_settime(timer, 0, &twice, NULL); read(timer, &count, 8);
         poll(&(struct pollfd){ timer, POLLIN }, 1, -1));
    TIME("gettimeofday", for (long long end = time_of_day() + 20000; time_of_day() < end;));
    TIME("clock", for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;));
    TIME("raw", for (long long end = now(CLOCK_MONOTONIC_RAW) + 20000; now(CLOCK_MONOTONIC_RAW) < end;));
    return time(NULL) != 1735689600;
}
