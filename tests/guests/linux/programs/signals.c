/* Handlers, timers and locks. Prints the same on any Linux. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t count;
static volatile double scratch = 1.5;
static sigjmp_buf escape;
static char *page, other_stack[65536];
static int ends[2];

static void tick(int number) { count++, scratch *= number; }
static void unblock_reader(int number) { count += write(ends[1], "x", number > 0); }

static void on_fault(int number, siginfo_t *info, void *context)
{
    char here;
    printf("signal %d at +%d, other stack %d\n", number, (int)((char *)info->si_addr - page),
           &here > other_stack && &here < other_stack + sizeof other_stack && context);
    if (!count++)
        siglongjmp(escape, 1);
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

static void handle(int number, void (*handler)(int), int flags, long after_us)
{
    sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, 0);
    count = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = after_us }, 0);
}

static void *sleeper(void *unused)
{
    for (;;)
        sleep(100);
    return unused;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, 0, _IONBF, 0);
    handle(SIGALRM, tick, 0, 200);
    double kept = argc * 0.25;
    while (!count)
        kept = kept * 2 - argc * 0.25;
    printf("interrupted a loop, kept %.2f\n", kept / argc);

    struct timespec left = { 5, 0 };
    handle(SIGALRM, tick, SA_RESTART, 20000);
    int result = nanosleep(&left, &left);
    printf("sleep %d, EINTR %d, left %d\n", result, errno == EINTR, (int)left.tv_sec);

    char byte;
    pipe(ends);
    handle(SIGALRM, unblock_reader, SA_RESTART, 20000);
    printf("restarted read %d\n", (int)read(ends[0], &byte, 1));
    handle(SIGALRM, tick, 0, 20000);
    printf("interrupted read %d\n", (int)read(ends[0], &byte, 1));

    sigset_t set, none;
    sigemptyset(&set), sigemptyset(&none), sigaddset(&set, SIGUSR1);
    handle(SIGUSR1, tick, 0, 0);
    sigprocmask(SIG_BLOCK, &set, 0);
    raise(SIGUSR1);
    int before = count;
    sigsuspend(&none);
    printf("blocked %d, then %d\n", before, count);

    timer_t timer;
    siginfo_t info;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGUSR1, .sigev_value.sival_int = 77 }, &timer);
    timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1000000 }, 0);
    result = sigwaitinfo(&set, &info);
    printf("timer %d with %d\n", result, info.si_value.sival_int);

    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof other_stack }, 0);
    sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK }, 0);
    count = 0;
    if (!sigsetjmp(escape, 1))
        ((volatile char *)page)[8] = 1;
    ((volatile char *)page)[24] = 5;
    printf("stored %d\n", page[24]);

    pthread_t thread;
    void *returned;
    pthread_create(&thread, 0, sleeper, 0);
    usleep(1000);
    pthread_cancel(thread);
    pthread_join(thread, &returned);
    printf("cancelled %d\n", returned == PTHREAD_CANCELED);

    int file = open(argv[1], O_RDWR | O_CREAT, 0600), status;
    pid_t child = fork();
    if (!child) {
        lockf(file, F_LOCK, 10);
        write(ends[1], "x", 1);
        pause();
    }
    read(ends[0], &byte, 1);
    struct flock asked = { .l_type = F_WRLCK, .l_start = 5, .l_len = 1 };
    fcntl(file, F_GETLK, &asked);
    printf("held %d by the child %d, for %d\n", lockf(file, F_TLOCK, 1), asked.l_pid == child, (int)asked.l_len);
    kill(child, SIGKILL);
    result = lockf(file, F_LOCK, 1);
    waitpid(child, &status, 0);
    printf("taken %d after signal %d\n", result, WTERMSIG(status));

    sigset_t wanted;
    sigemptyset(&wanted), sigaddset(&wanted, SIGALRM), sigaddset(&wanted, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wanted, 0);
    int signals = signalfd(-1, &wanted, 0);
    struct signalfd_siginfo got;
    ualarm(1000, 0);
    result = read(signals, &got, sizeof got);
    printf("read %d bytes of signal %d\n", result, got.ssi_signo);
    if (!(child = fork())) {
        result = setsid() == getpid() && getsid(0) == getpid() && getpgrp() == getpid() && setsid() < 0;
        write(ends[1], &result, 1);
        pause();
    }
    read(ends[0], &byte, 1);
    printf("a session %d, outside our group %d\n", byte, waitpid(0, &status, WNOHANG));
    kill(-child, SIGKILL);
    read(signals, &got, sizeof got);
    printf("signal %d, code %d, from the child %d, of %d\n", got.ssi_signo, got.ssi_code, got.ssi_pid == child,
           got.ssi_status);
    return 0;
}
