/* A sound driver with retries. The fuzzer's tests plant bugs in copies of it. */
#include <assert.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define REG(offset) (*(volatile uint32_t *)(regs + (offset)))
enum { RSTN = 4, CLK_EN = 8, TASK = 0x20, START = 0x24, SRC = 0x1010, MODEL = 0x1014, OUT = 0x1018, STATUS = 0x2000 };
enum { DONE = 1, ERROR = 2, GO = 1, FLUSH = 1 << 28, SIDE = 320, KEPT = 16 };

struct box { float x1, y1, x2, y2, score; int32_t class_id, reserved; };
struct output { int32_t count; struct box boxes[1024]; };

static uint8_t *regs;
static volatile struct output *output;
static volatile uint8_t heat[SIDE][SIDE];

static void configure(void)
{
    REG(SRC) = 0x80000000, REG(MODEL) = 0x80400000, REG(OUT) = 0x80800000, REG(TASK) = 2;
}

static void power_up(void)
{
    REG(RSTN) = 0;
    REG(RSTN) = 1;
    REG(CLK_EN) = 1;
    usleep(1000);
    configure();
}

static void recover(void)
{
    power_up();
}

static uint32_t await_end(void)
{
    for (int waited = 0; waited < 50; waited++) {
        if (REG(STATUS) & (DONE | ERROR))
            break;
        usleep(500);
    }
    return REG(STATUS);
}

static int clip(float at)
{
    return at < 0 ? 0 : at >= SIDE ? SIDE - 1 : (int)at;
}

static __attribute__((noinline)) int use_boxes(void)
{
    volatile float scores[KEPT];
    int count = output->count;
    if (count < 0 || count > 1024)
        return 3;
    for (unsigned i = 0; i < (unsigned)count; i++) {
        volatile struct box *box = &output->boxes[i];
        if (box->x2 <= box->x1)
            continue;
        if (i < KEPT)
            scores[i] = box->score;
        heat[clip(box->y2)][clip(box->x2)]++;
    }
    return 0;
}

int main(void)
{
    int mem = open("/dev/mem", O_RDWR | O_SYNC);
    regs = mmap(0, 0x3000, PROT_READ | PROT_WRITE, MAP_SHARED, mem, 0xff670000);
    output = mmap(0, sizeof *output, PROT_READ, MAP_SHARED, mem, 0x80800000);
    power_up();
    for (int frame = 0, retries = 0; frame < 2 && retries < 3;) {
        REG(START) = GO | FLUSH;
        uint32_t status = await_end();
        if (status == 0xdeadbeef)
            return 4;
        if (status != DONE) {
            retries++;
            recover();
            continue;
        }
        if (use_boxes())
            return 3;
        frame++;
    }
    return 0;
}
