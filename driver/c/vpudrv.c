#include "vpudrv.h"

#include <stdbool.h>

#include "vpudrv_platform.h"

#define SETTLE_US 1000u
#define READY_TIMEOUT_US 50000u
#define POLL_PAUSE_US 20u
/* This value has READY, DONE and ERROR set, so it would pass for an answer. */
#define NO_FIRMWARE 0xdeadbeefu
#define JOB_ENDED (VPU_INT_STATUS_DONE_MASK | VPU_INT_STATUS_ERROR_MASK)

#define MODEL_MAGIC 0xcafebabeu
#define MODEL_VERSION 1u
#define MODEL_HEADER_SIZE 32u
#define COUNT_SIZE 4u

struct job_sizes {
    uint64_t input, model, output;
};

static struct vpudrv_buffer one_to_one(uint32_t address)
{
    struct vpudrv_buffer buffer = { (void *)(uintptr_t)address, address };
    return buffer;
}

void vpudrv_init(struct vpudrv *vpu)
{
    vpu->input = one_to_one(0x80000000u);
    vpu->model = one_to_one(0x80400000u);
    vpu->output = one_to_one(0x80800000u);
    vpu->flush_mask = VPU_CORE_START_FLUSH_28_MASK;
    vpu->boxes = 0;
    vpu->box_count = 0;
    vpu->error_code = VPU_INT_ERROR_CODE_CODE_NONE;
    vpu->pending_output_size = 0;
}

/* Wait for any bit of the mask. The last read comes after the deadline, however long an interrupt held us up. */
static enum vpudrv_status await_bits(const volatile uint32_t *reg, uint32_t mask, uint32_t timeout_us, uint32_t *seen)
{
    uint64_t deadline = vpudrv_deadline(timeout_us);
    for (;;) {
        bool late = vpudrv_has_passed(deadline);
        *seen = *reg;
        if (*seen == NO_FIRMWARE)
            return VPUDRV_NO_FIRMWARE;
        if (*seen & mask)
            return VPUDRV_OK;
        if (late)
            return VPUDRV_TIMEOUT;
        vpudrv_delay_us(POLL_PAUSE_US);
    }
}

enum vpudrv_status vpudrv_power_up(void)
{
    uint32_t state;
    VPU_CORE_RSTN = VPU_CORE_RSTN_RELEASE_MASK;
    VPU_CORE_CLK_EN = VPU_CORE_CLK_EN_EN_MASK;
    vpudrv_barrier(); /* The wait counts from when the write arrives. */
    vpudrv_delay_us(SETTLE_US);
    enum vpudrv_status status = await_bits(&VPU_CORE_STATE, VPU_CORE_STATE_READY_MASK, READY_TIMEOUT_US, &state);
    if (status == VPUDRV_OK)
        VPU_CORE_GLB_CTRL = VPU_CORE_GLB_CTRL_EN_MASK;
    return status;
}

enum vpudrv_status vpudrv_reset(struct vpudrv *vpu)
{
    VPU_CORE_RSTN = 0;
    vpu->pending_output_size = 0;
    return vpudrv_power_up();
}

/* A byte at a time: a model linked into the firmware need not be aligned. */
static uint32_t little_endian(const volatile uint8_t *bytes, unsigned size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

static bool read_model_header(const volatile uint8_t *header, struct job_sizes *sizes)
{
    uint32_t height = little_endian(header + 8, 2), width = little_endian(header + 10, 2);
    uint32_t channels = little_endian(header + 12, 2), max_boxes = little_endian(header + 14, 2);
    sizes->input = (uint64_t)(height * width) * 3 >> 1;
    sizes->model = little_endian(header + 20, 4);
    sizes->output = COUNT_SIZE + max_boxes * sizeof(struct vpudrv_box);
    return little_endian(header, 4) == MODEL_MAGIC && little_endian(header + 16, 4) == MODEL_VERSION && height &&
           width && !((height | width) & 1) && channels && max_boxes && sizes->model >= MODEL_HEADER_SIZE;
}

static bool overlap(uint64_t first, uint64_t first_size, uint64_t second, uint64_t second_size)
{
    return first < second + second_size && second < first + first_size;
}

static bool layout_fits(const struct vpudrv *vpu, const struct job_sizes *sizes)
{
    return !((uintptr_t)vpu->output.data & 3) &&
           !overlap(vpu->input.address, sizes->input, vpu->model.address, sizes->model) &&
           !overlap(vpu->input.address, sizes->input, vpu->output.address, sizes->output) &&
           !overlap(vpu->model.address, sizes->model, vpu->output.address, sizes->output);
}

enum vpudrv_status vpudrv_submit(struct vpudrv *vpu)
{
    struct job_sizes sizes;
    uint32_t state = VPU_CORE_STATE;
    if (state == NO_FIRMWARE)
        return VPUDRV_NO_FIRMWARE;
    if (state & VPU_CORE_STATE_BUSY_MASK)
        return VPUDRV_BUSY;
    if (!(state & VPU_CORE_STATE_READY_MASK))
        return VPUDRV_NOT_READY;
    if (!read_model_header((const volatile uint8_t *)vpu->model.data, &sizes))
        return VPUDRV_BAD_MODEL;
    if (!layout_fits(vpu, &sizes))
        return VPUDRV_BAD_LAYOUT;

    vpudrv_sync_for_device(vpu->input.data, (size_t)sizes.input);
    vpudrv_sync_for_device(vpu->model.data, (size_t)sizes.model);
    vpudrv_sync_for_device(vpu->output.data, (size_t)sizes.output);
    vpu->box_count = 0;
    vpu->pending_output_size = (uint32_t)sizes.output;

    VPU_DMA_SRC_ADDR = vpu->input.address;
    VPU_DMA_DST_ADDR = vpu->model.address;
    VPU_DMA_OUT_ADDR = vpu->output.address;
    VPU_CORE_TASK_CFG = VPU_CORE_TASK_CFG_TYPE_CNN << VPU_CORE_TASK_CFG_TYPE_SHIFT;
    VPU_CORE_START = VPU_CORE_START_GO_MASK | vpu->flush_mask;
    return VPUDRV_OK;
}

static enum vpudrv_status read_boxes(struct vpudrv *vpu, uint32_t room)
{
    uint32_t written = VPU_DMA_OUT_LEN;
    vpudrv_sync_for_cpu(vpu->output.data, room);
    uint32_t count = *(const volatile uint32_t *)vpu->output.data;
    /* In 64 bits, so that no huge or negative count wraps round to the right size. */
    if (written > room || COUNT_SIZE + (uint64_t)count * sizeof(struct vpudrv_box) != written)
        return VPUDRV_BAD_OUTPUT;
    vpu->boxes = (const struct vpudrv_box *)((const uint32_t *)vpu->output.data + 1);
    vpu->box_count = count;
    return VPUDRV_OK;
}

enum vpudrv_status vpudrv_wait(struct vpudrv *vpu, uint32_t timeout_us)
{
    uint32_t seen, room = vpu->pending_output_size;
    if (!room)
        return VPUDRV_NOT_READY;
    enum vpudrv_status status = await_bits(&VPU_INT_STATUS, JOB_ENDED, timeout_us, &seen);
    if (status != VPUDRV_OK)
        return status;
    bool failed = seen & VPU_INT_STATUS_ERROR_MASK;
    vpu->pending_output_size = 0;
    vpu->error_code = failed ? VPU_INT_ERROR_CODE : VPU_INT_ERROR_CODE_CODE_NONE;
    VPU_INT_STATUS = seen & JOB_ENDED;
    return failed ? VPUDRV_JOB_FAILED : read_boxes(vpu, room);
}

enum vpudrv_status vpudrv_infer(struct vpudrv *vpu, uint32_t timeout_us)
{
    enum vpudrv_status status = vpudrv_submit(vpu);
    return status == VPUDRV_OK ? vpudrv_wait(vpu, timeout_us) : status;
}

const char *vpudrv_status_text(enum vpudrv_status status)
{
    switch (status) {
    case VPUDRV_OK: return "ok";
    case VPUDRV_TIMEOUT: return "the VPU did not answer in time";
    case VPUDRV_JOB_FAILED: return "the job failed";
    case VPUDRV_BAD_OUTPUT: return "the output's count cannot be true";
    case VPUDRV_BAD_MODEL: return "no readable model is in the model buffer";
    case VPUDRV_BAD_LAYOUT: return "the buffers overlap, or the output is not aligned";
    case VPUDRV_BUSY: return "a job is still running";
    case VPUDRV_NOT_READY: return "the VPU is not powered up, or has no job";
    case VPUDRV_NO_FIRMWARE: return "the VPU's firmware is not loaded";
    case VPUDRV_IN_USE: return "a kernel driver or another process has the VPU";
    case VPUDRV_NO_ACCESS: return "/dev/mem cannot be opened or mapped";
    }
    return "unknown status";
}
