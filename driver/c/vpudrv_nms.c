#include "vpudrv_nms.h"

#include <stdbool.h>

#define Q12_ONE 4096
#define Q15_ONE 32768

/* Round to nearest within 0..most. NaN gives 0. */
static int32_t rounded(double value, int32_t most)
{
    if (!(value > 0))
        return 0;
    return value < most ? (int32_t)(value + 0.5) : most;
}

/* A box may overhang the frame by a whole frame on each side, since clipping it would change its overlaps. */
static int32_t to_q12(float pixels, uint32_t side)
{
    return rounded((double)pixels * Q12_ONE / side + Q12_ONE, 3 * Q12_ONE) - Q12_ONE;
}

static uint32_t shared_length(int32_t start, int32_t end, int32_t other_start, int32_t other_end)
{
    int32_t length = (end < other_end ? end : other_end) - (start > other_start ? start : other_start);
    return length > 0 ? (uint32_t)length : 0;
}

static uint32_t shared_area(const struct vpudrv_nms_box *a, const struct vpudrv_nms_box *b)
{
    return shared_length(a->x1, a->x2, b->x1, b->x2) * shared_length(a->y1, a->y2, b->y1, b->y2);
}

static bool hides(const struct vpudrv_nms_box *better, const struct vpudrv_nms_box *box, uint32_t iou_q15)
{
    if (better->class_id != box->class_id)
        return false;
    uint32_t both = shared_area(better, box), either = shared_area(better, better) + shared_area(box, box) - both;
    return (uint64_t)both * Q15_ONE > (uint64_t)either * iou_q15;
}

uint32_t vpudrv_nms(const struct vpudrv_box *boxes, uint32_t count, uint32_t frame_width, uint32_t frame_height,
                    uint32_t iou_q15, struct vpudrv_nms_box *kept)
{
    /* An insertion sort is stable, and takes one pass over a job's output, which is already in order. */
    for (uint32_t index = 0; index < count; index++) {
        const struct vpudrv_box *raw = &boxes[index];
        int32_t score = rounded((double)raw->score * Q15_ONE, Q15_ONE);
        struct vpudrv_nms_box *box = &kept[index];
        for (; box != kept && box[-1].score < score; box--)
            box[0] = box[-1];
        box->x1 = to_q12(raw->x1, frame_width);
        box->y1 = to_q12(raw->y1, frame_height);
        box->x2 = to_q12(raw->x2, frame_width);
        box->y2 = to_q12(raw->y2, frame_height);
        box->score = score;
        box->class_id = raw->class_id;
        box->index = index;
    }

    uint32_t left = 0;
    for (uint32_t next = 0; next < count; next++) {
        uint32_t better = 0;
        while (better < left && !hides(&kept[better], &kept[next], iou_q15))
            better++;
        if (better == left)
            kept[left++] = kept[next];
    }
    return left;
}
