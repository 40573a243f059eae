/* Records each instruction that touches some pages, on x86-64 Linux. The pages are protected; a fault opens them
 * for one single-stepped instruction. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100
#define FAULT_WAS_A_WRITE 2
#define MOST_ACCESSES 100000

struct access {
    uint64_t offset, write;
    uint8_t code[16];
} accesses[MOST_ACCESSES];

static int count;
static char *pages;
static size_t length;

static void on_fault(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    size_t offset = (size_t)((char *)info->si_addr - pages);
    if (offset >= length || count == MOST_ACCESSES) {
        signal(number, SIG_DFL);
        return;
    }
    accesses[count].offset = offset;
    accesses[count].write = registers[REG_ERR] & FAULT_WAS_A_WRITE;
    memcpy(accesses[count++].code, (void *)registers[REG_RIP], 16);
    mprotect(pages, length, PROT_READ | PROT_WRITE);
    registers[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    mprotect(pages, length, PROT_NONE);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static struct sigaction old_fault, old_step;

void spy_start(char *start, size_t size)
{
    sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO }, &old_fault);
    sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO }, &old_step);
    pages = start;
    length = size;
    count = 0;
    mprotect(pages, length, PROT_NONE);
}

int spy_stop(void)
{
    mprotect(pages, length, PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &old_fault, NULL);
    sigaction(SIGTRAP, &old_step, NULL);
    return count;
}
