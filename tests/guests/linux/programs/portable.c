/* Touches no device, and prints only what every Linux agrees on. It works in the folder given as its argument. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SHOW(call) do { errno = 0; long long r = (long long)(call); \
    printf("%s = %lld, errno %d\n", #call, r, r < 0 ? errno : 0); } while (0)
#define MAP(...) (mmap(__VA_ARGS__) == MAP_FAILED ? -1 : 0)
#define RW (PROT_READ | PROT_WRITE)

static __thread int local = 7;
static char zeros[100000];
static jmp_buf jump;

static void files(void)
{
    char text[32] = "";
    struct stat s;
    int fd = open("a", O_RDWR | O_CREAT | O_EXCL, 0644);
    SHOW(open("a", O_RDWR | O_CREAT | O_EXCL, 0644));
    SHOW(write(fd, "hello world", 11));
    SHOW(lseek(fd, -5, SEEK_END));
    SHOW(read(fd, text, 31));
    SHOW(pwrite(fd, "far", 3, 10000));
    SHOW(pread(fd, text + 5, 4, 9999));
    printf("%s %d %s\n", text, text[5], text + 6);
    SHOW(lseek(fd, -1, SEEK_SET));
    SHOW(fstat(fd, &s) ? -1 : s.st_size);
    SHOW(ftruncate(fd, 4));
    SHOW(ftruncate(fd, 8));
    struct iovec parts[] = { { text, 3 }, { text + 8, 9 } };
    SHOW(preadv(fd, parts, 2, 0));
    printf("%.3s %s\n", text, text + 8);
    int appending = open("a", O_WRONLY | O_APPEND);
    SHOW(writev(appending, parts, 2));
    SHOW(read(appending, text, 1));
    SHOW(stat("a", &s) || !S_ISREG(s.st_mode) ? -1 : s.st_size);
    SHOW(fcntl(appending, F_GETFL) & (O_APPEND | O_ACCMODE));
    SHOW(flock(fd, LOCK_EX));
    SHOW(flock(appending, LOCK_SH | LOCK_NB));
    SHOW(dup2(fd, 40));
    SHOW(lseek(40, 0, SEEK_CUR));
    SHOW(fcntl(fd, F_DUPFD_CLOEXEC, 40));
    SHOW(fcntl(41, F_GETFD));
    SHOW(close(99));
    SHOW(pread(fd, (void *)(uintptr_t)local, 4, 0));

    SHOW(mkdir("d", 0755));
    SHOW(mkdir("d/", 0755));
    SHOW(rename("a", "d/b"));
    SHOW(access("a", F_OK));
    SHOW(open("d/b/", O_RDONLY));
    SHOW(open("d/b/..", O_RDONLY));
    SHOW(open("missing/..", O_RDONLY));
    SHOW(open("d", O_WRONLY));
    SHOW(rmdir("d"));
    SHOW(unlink("d"));
    SHOW(rename("d", "e"));
    struct dirent **names;
    for (int n = scandir("e/../e/.", &names, NULL, alphasort); n-- > 0;)
        printf("entry %s\n", names[n]->d_name);
    SHOW(chdir("e"));
    SHOW(unlink("b"));
    SHOW(chdir(".."));
    SHOW(rmdir("e"));
}

static void memory(void)
{
    int fd = memfd_create("m", 0);
    ftruncate(fd, 8192);
    char *one = mmap(0, 8192, RW, MAP_SHARED, fd, 0), *two = mmap(0, 4096, RW, MAP_SHARED, fd, 4096);
    char *own = mmap(0, 8192, RW, MAP_PRIVATE, fd, 0), byte = 0;
    one[4097] = 5;
    own[4097] += 1;
    pread(fd, &byte, 1, 4097);
    printf("%d %d %d\n", two[1], own[4097], byte);
    SHOW(MAP(0, 0, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    SHOW(MAP(0, 4096, RW, MAP_SHARED, fd, 12));
    SHOW(MAP(0, 4096, RW, MAP_SHARED, 99, 0));
    SHOW(munmap(one + 1, 4096));

    char *block = mmap(0, 3 * 4096, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(block, 9, 3 * 4096);
    SHOW(MAP(block + 4096, 4096, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    printf("%d %d %d\n", block[4095], block[4096], block[8192]);
    SHOW(madvise(block, 4096, MADV_DONTNEED));
    SHOW(block[0]);
    SHOW(munmap(block + 4096, 4096));
    SHOW(mprotect(block, 3 * 4096, PROT_READ));

    unsigned *grown = NULL, sum = 0;
    for (unsigned count = 1000; count < 3000000; count *= 3) {
        grown = realloc(grown, count * sizeof *grown);
        grown[count - 1] = count;
        sum += count > 1000 ? grown[count / 3 - 1] : 0;
    }
    free(grown);
    for (unsigned i = 0; i < sizeof zeros; i++)
        sum += ((volatile char *)zeros)[i];
    SHOW(sum);
}

static void channels(void)
{
    int ends[2], status, counter = eventfd(3, EFD_NONBLOCK), set = epoll_create1(0);
    uint64_t count;
    char text[8] = "";
    SHOW(pipe(ends));
    struct pollfd watch = { ends[0], POLLIN };
    SHOW(poll(&watch, 1, 1));
    struct epoll_event event = { EPOLLIN, { .u64 = 0x123456789 } };
    SHOW(epoll_ctl(set, EPOLL_CTL_ADD, counter, &event));
    SHOW(epoll_ctl(set, EPOLL_CTL_ADD, counter, &event));
    SHOW(epoll_wait(set, &event, 1, -1) == 1 ? event.data.u64 : 0);
    SHOW(read(counter, &count, 8) == 8 ? count : 0);
    SHOW(read(counter, &count, 8));

    volatile int *shared = mmap(0, 4096, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(stdout);
    if (!fork()) {
        *shared = local = 8;
        usleep(1000);
        write(ends[1], "child", 5);
        _exit(42);
    }
    close(ends[1]);
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    SHOW(select(ends[0] + 1, &readable, NULL, NULL, NULL));
    SHOW(read(ends[0], text, 7));
    SHOW(read(ends[0], text, 7));
    SHOW(wait(&status) > 0 ? WEXITSTATUS(status) : -1);
    SHOW(wait(&status));
    printf("%s %d %d\n", text, *shared, local);
}

static void edges(void)
{
    int ends[2], counter = eventfd(0, 0), timer = timerfd_create(CLOCK_MONOTONIC, 0), set = epoll_create1(0);
    uint64_t one = 1, count;
    struct epoll_event event;
    pipe(ends);
    int watched[] = { ends[0], ends[1], counter, timer };
    for (int i = 0; i < 4; i++)
        epoll_ctl(set, EPOLL_CTL_ADD, watched[i], &(struct epoll_event){ EPOLLET | (i == 1 ? EPOLLOUT : EPOLLIN), { .u64 = i } });
#define EDGE(action, ms) (action, epoll_wait(set, &event, 1, ms) == 1 ? event.data.u64 << 8 | event.events : 0)
    SHOW(EDGE(0, 0));
    SHOW(EDGE(0, 0));
    SHOW(EDGE(write(ends[1], "ab", 2), 0));
    SHOW(EDGE(read(ends[0], &count, 1), 0));
    SHOW(EDGE(write(ends[1], "c", 1), 0));
    SHOW(EDGE(close(ends[1]), 0));
    SHOW(EDGE(write(counter, &one, 8), 0));
    SHOW(EDGE(0, 0));
    SHOW(EDGE((read(counter, &count, 8), write(counter, &one, 8)), 0));
    SHOW(EDGE(timerfd_settime(timer, 0, &(struct itimerspec){ { 0, 1000000 }, { 0, 1000000 } }, NULL), 5000));
    SHOW(EDGE(0, 5));
    SHOW(EDGE((read(timer, &count, 8), usleep(5000)), 5000));
}

int main(int argc, char **argv)
{
    char line[64];
    printf("%d arguments, the last %s; GREETING=%s\n", argc, argv[argc - 1], getenv("GREETING"));
    while (fgets(line, sizeof line, stdin))
        printf("%.9g\n", sin(atof(line)) * exp(atof(line)));
    SHOW(getauxval(AT_PAGESZ));
    SHOW(chdir(argv[1]));
    time_t moment = 1000000000;
    strftime(line, sizeof line, "%F %T", gmtime(&moment));
    puts(line);
    if (!setjmp(jump))
        longjmp(jump, 1);
    signal(SIGUSR1, SIG_IGN);
    SHOW(raise(SIGUSR1));
    files();
    memory();
    channels();
    edges();
    fputs("done\n", stderr);
    return 300;
}
