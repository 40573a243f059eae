/* The freestanding driver of the reference VPU. It makes the same register writes as Python's vpudriver.Vpu. */
#ifndef VPUDRV_H
#define VPUDRV_H

#include <stdint.h>

#ifdef VPUDRV_LINUX
extern uintptr_t vpudrv_origin; /* Where physical address 0 would be, as vpudrv_linux_map has mapped the registers. */
#define VPU_ORIGIN vpudrv_origin
#endif
#include "vpudrv_regs.h"

#ifdef __cplusplus
extern "C" {
#endif

enum vpudrv_status {
    VPUDRV_OK = 0,
    VPUDRV_TIMEOUT,     /* No answer in time: wait again, or call vpudrv_reset. */
    VPUDRV_JOB_FAILED,  /* The job ended with ERROR: see error_code. */
    VPUDRV_BAD_OUTPUT,  /* The output's count cannot be true. */
    VPUDRV_BAD_MODEL,   /* No readable .cmod header is in the model buffer. */
    VPUDRV_BAD_LAYOUT,  /* The buffers overlap, or the output is not aligned to four bytes. */
    VPUDRV_BUSY,        /* A job is still running. */
    VPUDRV_NOT_READY,   /* The device is not powered up, or has no job to wait for. */
    VPUDRV_NO_FIRMWARE, /* The registers read 0xdeadbeef. */
    VPUDRV_IN_USE,      /* A kernel driver owns the device, or another process keeps the lock. */
    VPUDRV_NO_ACCESS    /* Under Linux, /dev/mem cannot be opened or mapped. */
};

/* A raw detection, in pixels of the input frame. */
struct vpudrv_box {
    float x1, y1, x2, y2, score;
    int32_t class_id;
    uint32_t reserved;
};

/* One buffer, as the CPU and as the device see it. Its size comes from the model's header. */
struct vpudrv_buffer {
    void *data;
    uint32_t address;
};

struct vpudrv {
    /* Set by vpudrv_init, and yours to change between jobs. */
    struct vpudrv_buffer input, model, output;
    uint32_t flush_mask;

    /* Set by vpudrv_wait. The boxes lie in the output buffer, and last until the next job. */
    const struct vpudrv_box *boxes;
    uint32_t box_count;
    uint32_t error_code;

    /* Private: the room for the output of the job that is not yet waited for, or 0. */
    uint32_t pending_output_size;
};

/* Choose the conventional addresses, mapped one to one, and bit 28 to flush. Touches no register. */
void vpudrv_init(struct vpudrv *vpu);

/* Release reset, start the clock and wait until the device is ready. Harmless if it already is. */
enum vpudrv_status vpudrv_power_up(void);

/* Abort any job, end any lock-up, and power up again. */
enum vpudrv_status vpudrv_reset(struct vpudrv *vpu);

/* Start a CNN job on the NV12 frame in the input buffer, after cleaning the buffers from the cache. */
enum vpudrv_status vpudrv_submit(struct vpudrv *vpu);

/* Wait for the submitted job, acknowledge it and check its output. */
enum vpudrv_status vpudrv_wait(struct vpudrv *vpu, uint32_t timeout_us);

/* Submit, then wait. */
enum vpudrv_status vpudrv_infer(struct vpudrv *vpu, uint32_t timeout_us);

const char *vpudrv_status_text(enum vpudrv_status status);

#ifdef __cplusplus
}
#endif

#endif
