/* The production driver: start-up checks, throttling, retries, a lock, and safe mode. It follows the same plan as
 * Python's vpudriver.VpuService. */
#ifndef VPUDRV_SERVICE_H
#define VPUDRV_SERVICE_H

#include <stdbool.h>

#include "vpudrv.h"

#ifdef __cplusplus
extern "C" {
#endif

enum vpudrv_event {
    VPUDRV_MODEL_CORRUPTED,
    VPUDRV_MODEL_RESTORED,
    VPUDRV_JOB_RETRIED,
    VPUDRV_THROTTLED,
    VPUDRV_UNTHROTTLED
};

/* An engine from 'vpuemu model c', with room for a frame of its size and for its boxes. */
struct vpudrv_fallback {
    uint32_t width, height, steps;
    void (*step)(unsigned step, const uint8_t *frame);
    uint32_t (*decode)(struct vpudrv_box *boxes);
    uint8_t *frame;
    struct vpudrv_box *boxes;
};

/* Defines `variable` for the engine that was written with --name `name`. NAME is that in capitals. */
#define VPUDRV_DEFINE_FALLBACK(variable, name, NAME)                                                \
    static uint8_t variable##_frame[NAME##_WIDTH * NAME##_HEIGHT * 3 / 2];                          \
    static struct vpudrv_box variable##_found[NAME##_MAX_BOXES];                                    \
    static const struct vpudrv_fallback variable = { NAME##_WIDTH, NAME##_HEIGHT,    NAME##_STEPS,  \
                                                     name##_step,  name##_boxes,     variable##_frame, \
                                                     variable##_found }

struct vpudrv_service {
    /* Set by vpudrv_service_init, and yours to change before the start. */
    struct vpudrv vpu;
    const struct vpudrv_fallback *fallback;
    void (*on_event)(struct vpudrv_service *service, enum vpudrv_event event, const char *reason);
    uint32_t input_room, model_room; /* The sizes of those two buffers. */
    uint32_t timeout_us, retries;    /* The timeout is for one attempt at a job. */
    bool check_each_frame, full_crc, watchdog;

    /* Set by vpudrv_service_detect. The boxes are raw, in pixels of the frame, and last until the next call. */
    const struct vpudrv_box *boxes;
    uint32_t box_count, width, height;
    bool safe_mode;

    /* Private. */
    uint64_t next_feed, next_blink, next_backup;
    uint32_t trim, ecc_accepted;
    bool feeding, lit, throttled;
};

/* The fallback is needed for safe mode. Without one, a damaged model gives VPUDRV_BAD_MODEL. */
void vpudrv_service_init(struct vpudrv_service *service, const struct vpudrv_fallback *fallback);
enum vpudrv_status vpudrv_service_start(struct vpudrv_service *service);

/* Find the boxes of the NV12 frame in the input buffer: on the VPU or, in safe mode, on the CPU. */
enum vpudrv_status vpudrv_service_detect(struct vpudrv_service *service);

/* Check the model now, and enter safe mode if it fails. */
enum vpudrv_status vpudrv_service_check_model(struct vpudrv_service *service);

/* Put a fresh model in place, which ends safe mode. A damaged one changes nothing. */
enum vpudrv_status vpudrv_service_load_model(struct vpudrv_service *service, const void *model, uint32_t size);

/* Wait between frames, feeding the watchdog and blinking the alarm. */
void vpudrv_service_sleep(struct vpudrv_service *service, uint32_t us);

/* Stop the watchdog. The device is left as it is, for other processes. */
void vpudrv_service_stop(struct vpudrv_service *service);

#ifdef __cplusplus
}
#endif

#endif
