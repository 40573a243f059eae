/* Non-maximum suppression in fixed point. It keeps the same boxes as Python's vpumodel.nms.suppress. */
#ifndef VPUDRV_NMS_H
#define VPUDRV_NMS_H

#include <stdint.h>

#include "vpudrv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A number from 0 to 1, such as an IoU threshold, in Q15. */
#define VPUDRV_Q15(share) ((uint32_t)((share) * 32768.0 + 0.5))

/* A box in fixed point: coordinates in Q12 as shares of the frame, and the score in Q15. */
struct vpudrv_nms_box {
    int32_t x1, y1, x2, y2, score, class_id;
    uint32_t index; /* Where it stands among the raw boxes. */
};

/* Drop each box whose IoU with a better kept box of its class is above iou_q15, and return how many are left.
 * They are at the start of `kept`, best first, so boxes[kept[0].index] is the best. `kept` needs room for `count`.
 * The time is quadratic in `count` at worst. */
uint32_t vpudrv_nms(const struct vpudrv_box *boxes, uint32_t count, uint32_t frame_width, uint32_t frame_height,
                    uint32_t iou_q15, struct vpudrv_nms_box *kept);

#ifdef __cplusplus
}
#endif

#endif
