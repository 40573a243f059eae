/* The platform, the board and the console, by system calls. */
#include "vpudrv_linux.h"

#include "vpudrv_board.h"
#include "vpudrv_host.h"
#include "vpudrv_platform.h"

#ifdef __aarch64__
enum { OPENAT = 56, CLOSE = 57, LSEEK = 62, READ = 63, WRITE = 64, FACCESSAT = 48, FLOCK = 32, MMAP = 222 };
enum { NANOSLEEP = 101, CLOCK_GETTIME = 113, EXIT_GROUP = 94, MMAP_SHIFT = 0 };
#else
enum { OPENAT = 322, CLOSE = 6, LSEEK = 19, READ = 3, WRITE = 4, FACCESSAT = 334, FLOCK = 143, MMAP = 192 };
enum { NANOSLEEP = 162, CLOCK_GETTIME = 263, EXIT_GROUP = 248, MMAP_SHIFT = 12 };
#endif
enum { HERE = -100, READ_ONLY = 0, WRITE_ONLY = 1, READ_WRITE = 2, CREATE = 0100, SYNC = 04010000, CLOEXEC = 02000000 };
enum { EXCLUSIVE_WITHOUT_WAITING = 2 | 4, INTERRUPTED = -4, MONOTONIC = 1 };

#define REGISTERS_SIZE 0x3000u
#define LARGEST_OUTPUT (4 + 0xffff * sizeof(struct vpudrv_box))

uintptr_t vpudrv_origin;
static long watchdog = -1, lock = -1;

static long call(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __aarch64__
    register long r0 __asm__("x0") = a, r1 __asm__("x1") = b, r2 __asm__("x2") = c, r3 __asm__("x3") = d;
    register long r4 __asm__("x4") = e, r5 __asm__("x5") = f, which __asm__("x8") = number;
    __asm__ volatile("svc #0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(which) : "memory");
#else
    /* r7 may be Thumb's frame pointer, which a compiler will not lend. */
    register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
    register long r4 __asm__("r4") = e, r5 __asm__("r5") = f, which __asm__("r6") = number;
    __asm__ volatile("mov ip, r7; mov r7, r6; svc #0; mov r7, ip"
                     : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(which) : "ip", "memory");
#endif
    return r0;
}

static long call3(long number, long a, const void *b, long c)
{
    return call(number, a, (long)b, c, 0, 0, 0);
}

static long open_file(const char *path, long flags)
{
    return call(OPENAT, HERE, (long)path, flags | CLOEXEC, 0666, 0, 0);
}

/* A file that the board lacks is empty. */
static uint32_t read_file(const char *path, uint32_t offset, void *buffer, uint32_t size)
{
    long file = open_file(path, READ_ONLY);
    if (file < 0)
        return 0;
    call(LSEEK, file, (long)offset, 0, 0, 0, 0);
    long count = call3(READ, file, buffer, (long)size);
    call3(CLOSE, file, 0, 0);
    return count < 0 ? 0 : (uint32_t)count;
}

static uint32_t read_number(const char *path)
{
    char text[10];
    uint32_t size = read_file(path, 0, text, sizeof text), number = 0;
    for (uint32_t at = 0; at < size && text[at] >= '0' && text[at] <= '9'; at++)
        number = number * 10 + (uint32_t)(text[at] - '0');
    return number;
}

static void *map(long file, uint32_t address, uint32_t size)
{
    uint32_t within = address & 0xfff;
    long at = call(MMAP, 0, (long)(size + within), 3, 1, file, (long)((address - within) >> MMAP_SHIFT));
    return at < 0 && at > -4096 ? 0 : (char *)at + within;
}

enum vpudrv_status vpudrv_linux_map(struct vpudrv *vpu, uint32_t input_size, uint32_t model_size)
{
    long file = open_file("/dev/mem", READ_WRITE | SYNC);
    void *registers = map(file, VPU_CORE_BASE, REGISTERS_SIZE);
    vpudrv_origin = (uintptr_t)registers - VPU_CORE_BASE;
    vpu->input.data = map(file, vpu->input.address, input_size);
    vpu->model.data = map(file, vpu->model.address, model_size);
    vpu->output.data = map(file, vpu->output.address, LARGEST_OUTPUT);
    call3(CLOSE, file, 0, 0);
    return registers && vpu->input.data && vpu->model.data && vpu->output.data ? VPUDRV_OK : VPUDRV_NO_ACCESS;
}

/* ---- The platform. Deadlines are nanoseconds, and the buffers are uncached. ---- */

uint64_t vpudrv_deadline(uint32_t us)
{
    long now[2] = { 0, 0 };
    call3(CLOCK_GETTIME, MONOTONIC, now, 0);
    return (uint64_t)now[0] * 1000000000u + (uint64_t)now[1] + (uint64_t)us * 1000u;
}

bool vpudrv_has_passed(uint64_t deadline)
{
    return vpudrv_deadline(0) > deadline;
}

void vpudrv_delay_us(uint32_t us)
{
    uint32_t seconds = (uint32_t)((uint64_t)us * 1125899907u >> 50); /* us / 10^6, with no division */
    long left[2] = { (long)seconds, (long)(us - seconds * 1000000u) * 1000 };
    while (call3(NANOSLEEP, (long)left, left, 0) == INTERRUPTED)
        continue;
}

void vpudrv_barrier(void)
{
    __asm__ volatile("dsb sy" : : : "memory");
}

void vpudrv_sync_for_device(const void *data, size_t size)
{
    (void)data, (void)size;
    vpudrv_barrier();
}

void vpudrv_sync_for_cpu(const void *data, size_t size)
{
    vpudrv_sync_for_device(data, size);
}

/* ---- The board ---- */

bool vpudrv_board_has_kernel_driver(void)
{
    return call3(FACCESSAT, HERE, "/dev/vpu", 0) == 0;
}

uint32_t vpudrv_board_calibration(void)
{
    uint8_t trim = 0;
    read_file("/factory/vpu_calib", 0, &trim, 1);
    return trim;
}

int32_t vpudrv_board_millidegrees(void)
{
    return (int32_t)read_number("/sys/class/thermal/thermal_zone0/temp");
}

uint32_t vpudrv_board_ecc_errors(void)
{
    return read_number("/sys/devices/platform/ff660000.dmc/ecc_status");
}

void vpudrv_board_feed_watchdog(void)
{
    if (watchdog < 0)
        watchdog = open_file("/dev/watchdog", WRITE_ONLY);
    else
        call3(WRITE, watchdog, "", 1);
}

void vpudrv_board_stop_watchdog(void)
{
    call3(WRITE, watchdog, "V", 1);
    call3(CLOSE, watchdog, 0, 0);
    watchdog = -1;
}

void vpudrv_board_light_alarm(bool lit)
{
    long pin = open_file("/sys/class/gpio/gpio12/value", WRITE_ONLY);
    call3(WRITE, pin, lit ? "0" : "1", 1);
    call3(CLOSE, pin, 0, 0);
}

/* Opened anew each time, since a forked child would share the lock of an inherited descriptor. */
bool vpudrv_board_try_lock(void)
{
    lock = open_file("/run/lock/vpu.lock", READ_ONLY | CREATE);
    if (call(FLOCK, lock, EXCLUSIVE_WITHOUT_WAITING, 0, 0, 0, 0) == 0)
        return true;
    vpudrv_board_unlock();
    return false;
}

void vpudrv_board_unlock(void)
{
    call3(CLOSE, lock, 0, 0);
    lock = -1;
}

uint32_t vpudrv_board_read_backup(uint32_t offset, uint8_t *buffer, uint32_t size)
{
    return read_file("/lib/model.cmod.bak", offset, buffer, size);
}

/* ---- The console ---- */

void vpudrv_print(const char *text)
{
    long length = 0;
    while (((const volatile char *)text)[length]) /* volatile, or the compiler would call strlen */
        length++;
    call3(WRITE, 1, text, length);
}

void vpudrv_exit(int status)
{
    for (;;)
        call3(EXIT_GROUP, status, 0, 0);
}
