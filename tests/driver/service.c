/* Runs the C service for some frames, in some processes, and prints a line for each frame and event. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "vpudrv_board.h"
#include "vpudrv_linux.h"
#include "vpudrv_platform.h"
#include "vpudrv_service.h"

static uint64_t failed_at;

/* Stands for a slow engine: three seconds in all, and one box. */
static void step(unsigned number, const uint8_t *frame)
{
    if (!number && failed_at)
        printf("switched %u\n", (unsigned)(vpudrv_deadline(0) - failed_at));
    failed_at = 0;
    (void)frame;
    usleep(30000);
}

static uint32_t decode(struct vpudrv_box *boxes)
{
    boxes[0] = (struct vpudrv_box){ .x1 = 20, .x2 = 62 };
    return 1;
}

static void on_event(struct vpudrv_service *service, enum vpudrv_event event, const char *reason)
{
    (void)service;
    failed_at = event == VPUDRV_MODEL_CORRUPTED ? vpudrv_deadline(0) : failed_at;
    printf("event %d %s\n", event, reason);
}

int main(int argc, char **argv)
{
    static uint8_t frame[160 * 160 * 3 / 2];
    static struct vpudrv_box found[1];
    static const struct vpudrv_fallback engine = { 160, 160, 100, step, decode, frame, found };
    static struct vpudrv_service service;
    vpudrv_service_init(&service, &engine);
    service.on_event = on_event;
    int child = argc > 1 && !fork();
    service.watchdog = !child;
    service.vpu.output.address += child << 21;
    enum vpudrv_status status = vpudrv_linux_map(&service.vpu, service.input_room, service.model_room);
    if (child && !strcmp(argv[1], "die")) {
        while (!vpudrv_board_try_lock())
            usleep(100);
        vpudrv_power_up();
        vpudrv_submit(&service.vpu);
        raise(SIGKILL);
    }
    status = status ? status : vpudrv_service_start(&service);
    for (int at = 0; at < 3 && !status; at++)
        if (!(status = vpudrv_service_detect(&service)))
            printf("%s %.0f %.0f\n", service.safe_mode ? "cpu" : "vpu", service.boxes[0].x1, service.boxes[0].x2);
    vpudrv_service_stop(&service);
    wait(0);
    return status;
}
