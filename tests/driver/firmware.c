/* Exercises the C driver. The first letter of its last argument picks what to do. */
#include "vpudrv.h"
#include "vpudrv_host.h"
#include "vpudrv_platform.h"

static struct vpudrv vpu;
static volatile int handled, constructed;
static volatile double seed = 1.5;

__attribute__((constructor)) static void construct(void)
{
    constructed = 42;
}

static void show(enum vpudrv_status status)
{
    vpudrv_printf("%s\n", vpudrv_status_text(status));
}

static void jobs(void)
{
    enum vpudrv_status status = vpudrv_power_up();
    if (status) {
        show(status);
        return;
    }
    for (int job = 0; job < 3; job++) {
        if ((status = vpudrv_infer(&vpu, 10000))) {
            vpudrv_printf("%s (%u)\n", vpudrv_status_text(status), (unsigned)vpu.error_code);
            vpudrv_reset(&vpu);
        }
        for (const struct vpudrv_box *box = vpu.boxes; box != vpu.boxes + vpu.box_count; box++)
            vpudrv_printf("%d %.2f %.1f %.1f %.1f %.1f\n", (int)box->class_id, box->score, box->x1, box->y1, box->x2,
                          box->y2);
    }
}

static void misuse(void)
{
    show(vpudrv_submit(&vpu));
    vpudrv_power_up();
    show(vpudrv_wait(&vpu, 0));
    vpu.output = vpu.input;
    show(vpudrv_submit(&vpu));
    vpudrv_init(&vpu);
    vpu.model = vpu.input;
    show(vpudrv_submit(&vpu));
    vpudrv_init(&vpu);
    vpudrv_submit(&vpu);
    show(vpudrv_submit(&vpu));
    vpudrv_wait(&vpu, 10000);
}

/* Keeps integer and floating-point registers busy until the handler has run so often, or for so many turns. */
static __attribute__((noinline)) double churn(int until_handled, unsigned *turns)
{
    double sum = seed, other = seed * 3;
    unsigned turn = 0, mixed = 1;
    for (; handled < until_handled && turn != *turns; turn++) {
        mixed = mixed * 31 + turn;
        other = other * 0.5 + (mixed & 0xff);
        sum += other;
    }
    *turns = turn;
    return sum;
}

void vpudrv_irq_handler(void)
{
    unsigned turns = 3;
    VPU_INT_STATUS = VPU_INT_STATUS_DONE_MASK;
    churn(100, &turns);
    handled++;
}

static void interrupt(void)
{
    unsigned turns = ~0u;
    vpudrv_power_up();
    VPU_INT_ENABLE = VPU_INT_ENABLE_DONE_MASK;
    vpudrv_submit(&vpu);
    vpudrv_wait_for_interrupt();
    int while_masked = handled;
    vpudrv_irq_enable();
    vpudrv_submit(&vpu);
    double interrupted = churn(2, &turns);
    vpudrv_irq_disable();
    vpudrv_printf("masked %d, handled %d, same sums %d\n", while_masked, handled, interrupted == churn(3, &turns));
}

static void formats(void)
{
    vpudrv_printf("%d %i %u %lld %llu %zu\n", -2147483647 - 1, 0, ~0u, -9223372036854775807LL - 1, ~0ull, (size_t)7);
    vpudrv_printf("[%5d] [%-5d] [%05d] [%08lx] [%X] [%p] [%c] [%s] [%4.2s] 100%%\n", 42, 42, -42, 255ul, 255u,
                  (void *)16, 'x', "abc", "abc");
    vpudrv_printf("%.2f %.2f %.0f %.0f %.3f %f %f [%7.1f] %.1f %.0f %f %f\n", 0.125, 0.375, 2.5, 3.5, 0.9999, -0.0,
                  3.14159265, -2.5, 12345678901234.5, 1e20, __builtin_inf(), __builtin_nan(""));
    vpudrv_printf("%d %e %d\n", 1, 2.0, 3);
    vpudrv_printf("%-200s|\n", "x");
}

int main(void)
{
    static char line[1024];
    char command = 0;
    vpudrv_command_line(line, sizeof line);
    for (const char *next = line; *next; next++)
        if (*next == ' ')
            command = next[1];
    vpudrv_init(&vpu);
    switch (command) {
    case 'j': jobs(); break;
    case 'm': misuse(); break;
    case 'i': interrupt(); break;
    case 'p': formats(); break;
    default: return constructed;
    }
    return 0;
}
