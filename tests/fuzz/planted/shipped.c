/* The shipped C driver as a product would use it: two frames, with a reset after any error. */
#include "vpudrv.h"

static volatile float best;

int main(void)
{
    struct vpudrv vpu;
    vpudrv_init(&vpu);
    enum vpudrv_status status = vpudrv_reset(&vpu);
    for (int frame = 0; frame < 2 && !status; frame++) {
        if (vpudrv_infer(&vpu, 10000))
            status = vpudrv_reset(&vpu);
        else if (vpu.box_count)
            best = vpu.boxes[0].score + vpu.boxes[vpu.box_count - 1].score;
    }
    return status;
}
