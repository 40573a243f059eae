/* Switches between the models that the boot step loaded. None is ever readable by the CPU. */
#include "vpudrv_host.h"
#include "vpudrv_spacc.h"

enum route { WHOLE, IN_TWO_PARTS, STRAIGHT_TO_THE_VPU };

static enum vpudrv_load_status decrypt(struct vpudrv *vpu, const struct vpudrv_booted *model, enum route route)
{
    if (route != IN_TWO_PARTS)
        return vpudrv_decrypt(vpu, model, route == STRAIGHT_TO_THE_VPU);
    enum vpudrv_load_status status = vpudrv_decrypt_part(model, 1001, model->size - 1001);
    return status ? status : vpudrv_decrypt_part(model, 0, 1001);
}

int main(void)
{
    static const enum route routes[] = { STRAIGHT_TO_THE_VPU, IN_TWO_PARTS, WHOLE };
    struct vpudrv vpu;
    vpudrv_init(&vpu);
    if (vpudrv_power_up())
        return 1;
    for (unsigned turn = 0; turn < 3; turn++) {
        const struct vpudrv_booted *model;
        for (uint32_t index = 0; (model = vpudrv_booted_model(index)); index++) {
            const struct vpudrv_description *about;
            enum vpudrv_load_status status = vpudrv_select_model(&vpu, model, &about);
            if (status || (status = decrypt(&vpu, model, routes[turn]))) {
                vpudrv_printf("model %u: error %d\n", (unsigned)index, status);
                continue;
            }
            /* The preloaded frame stands in for a camera's. */
            if (vpudrv_infer(&vpu, 100000))
                return 2;
            vpudrv_printf("model %u, %ux%u: %u boxes\n", (unsigned)index, about->width, about->height, (unsigned)vpu.box_count);
            for (const struct vpudrv_box *box = vpu.boxes; box < vpu.boxes + vpu.box_count && box < vpu.boxes + 3; box++)
                vpudrv_printf("  class %d score %.2f (%.1f,%.1f)-(%.1f,%.1f)\n", (int)box->class_id, box->score, box->x1,
                              box->y1, box->x2, box->y2);
        }
    }
    return 0;
}
