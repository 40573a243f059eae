/* A detector that survives damage to its model. It has no C library: the driver makes its own system calls. */
#include "fallback.h"
#include "vpudrv_host.h"
#include "vpudrv_linux.h"
#include "vpudrv_nms.h"
#include "vpudrv_service.h"

#define FRAMES 6
#define FRAME_PERIOD_US 500000
#define MOST_BOXES 1024

VPUDRV_DEFINE_FALLBACK(engine, fallback, FALLBACK);

static void on_event(struct vpudrv_service *service, enum vpudrv_event event, const char *reason)
{
    static const char *const names[] = { "MODEL_CORRUPTED", "MODEL_RESTORED", "JOB_RETRIED", "THROTTLED", "UNTHROTTLED" };
    (void)service;
    vpudrv_printf("%s: %s\n", names[event], reason);
}

static void show(int frame, const struct vpudrv_service *service)
{
    static struct vpudrv_nms_box kept[MOST_BOXES];
    uint32_t count = service->box_count < MOST_BOXES ? service->box_count : MOST_BOXES;
    count = vpudrv_nms(service->boxes, count, service->width, service->height, VPUDRV_Q15(0.45), kept);
    vpudrv_printf("frame %d on the %s:", frame, service->safe_mode ? "CPU" : "VPU");
    for (uint32_t at = 0; at < count; at++) {
        const struct vpudrv_box *box = &service->boxes[kept[at].index];
        vpudrv_printf(" [class %d at %.0f %.0f %.0f %.0f]", (int)box->class_id, box->x1, box->y1, box->x2, box->y2);
    }
    vpudrv_print("\n");
}

int main(void)
{
    static struct vpudrv_service service;
    vpudrv_service_init(&service, &engine);
    service.on_event = on_event;
    enum vpudrv_status status = vpudrv_linux_map(&service.vpu, service.input_room, service.model_room);
    if (status == VPUDRV_OK)
        status = vpudrv_service_start(&service);
    for (int frame = 0; frame < FRAMES && status == VPUDRV_OK; frame++) {
        if ((status = vpudrv_service_detect(&service)) == VPUDRV_OK) {
            show(frame, &service);
            vpudrv_service_sleep(&service, FRAME_PERIOD_US);
        }
    }
    vpudrv_service_stop(&service);
    if (status != VPUDRV_OK)
        vpudrv_printf("gave up: %s\n", vpudrv_status_text(status));
    return status;
}
