/* Makes the system calls that standard input describes: a number of two bytes, and one byte for each argument. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned char script[4096];
static long scratch[1024], results[16];
static const char *const paths[] = {"/dev/mem", "/tmp/a", "/tmp", "/tmp/a/b", "..", "", "/dev/zero", "/proc/self/exe"};
static const long long edges[] = {
    -1, -2, -100, -4096, 4096, 4097, 0x10000, 0x100000, 0x7fffffff, 0x80000000, 0xffffffff, 0xff670000,
    1ll << 32, 1ll << 47, 0x7fffffffffffffff, -0x7fffffffffffffff - 1,
};

static long argument(unsigned choice)
{
    unsigned low = choice & 15;
    switch (choice >> 4) {
    case 8: return edges[low];
    case 9: return (long)paths[low & 7];
    case 10: return (long)(scratch + low);
    case 11: return (long)(script + 8 * low);
    case 12: return results[low];
    case 13: return 1l << (low + 7);
    case 14: return low & 8 ? (long)argument + (low & 1) : (long)(scratch + 1024) - low;
    case 15: return scratch[low] = edges[script[low] & 15], (long)scratch;
    default: return choice < 64 ? low : choice - 64;
    }
}

int main(void)
{
    int ends[2];
    long size = read(0, script, sizeof script);
    if (pipe(ends) || open("/tmp/a", O_RDWR | O_CREAT, 0600) < 0 || open("/tmp", O_RDONLY) < 0)
        return 1;
    results[15] = (long)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, open("/dev/mem", O_RDWR), 0x80000000);
    results[14] = (long)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned char *call = script; call + 8 <= script + size; call += 8)
        results[(call - script) / 8 & 15] = syscall((call[0] | call[1] << 8) & 511, argument(call[2]), argument(call[3]),
            argument(call[4]), argument(call[5]), argument(call[6]), argument(call[7]));
    return 0;
}
