/* The decryption block of the vpu-secure board, for bare metal: memory is mapped one to one. */
#ifndef VPUDRV_SPACC_H
#define VPUDRV_SPACC_H

#include <stdbool.h>

#include "vpudrv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The vendor's numbers. */
enum vpudrv_load_status {
    VPUDRV_LOADED = 0,
    VPUDRV_LOAD_FAILED = -1, /* The block refused the request. */
    VPUDRV_LOAD_TIMEOUT = -2,
    VPUDRV_NO_ROOM = -4,
    VPUDRV_PARAM_INVALID = -5,
    VPUDRV_MODEL_INVALID = -6,
    VPUDRV_KEY_INVALID = -14,
    VPUDRV_DECRYPT_FAILED = -15,
    VPUDRV_SOC_BIND_FAILED = -16
};

/* An entry of the directory that the boot step leaves outside the protected range. */
struct vpudrv_booted {
    uint32_t address, size; /* of the encrypted body */
    uint32_t plaintext;     /* the room for it decrypted */
    uint32_t envelope_size; /* 0 for the eFuse key */
    uint8_t header[64];
    uint8_t digest[32];     /* its SHA-256, or zeros */
    uint8_t envelope[528];
};

/* What is public of a model. It starts as a .cmod does. */
struct vpudrv_description {
    uint32_t magic, header_crc;
    uint16_t height, width, channels, max_boxes;
    uint32_t rest_of_header[4];
    float mean, std, score_threshold, iou_threshold;
    uint8_t letterbox, bgr, fill, reserved;
    uint32_t label_bytes;
    char labels[4040]; /* each ends with a newline */
};

/* The boot step: add each encrypted file, with its envelope or with none, and then lock the range. */
enum vpudrv_load_status vpudrv_boot_add(const void *model, uint32_t size, const void *envelope, uint32_t envelope_size);
void vpudrv_boot_lock(void);

/* The models that the boot step loaded, from 0. NULL past the last. */
const struct vpudrv_booted *vpudrv_booted_model(uint32_t index);

/* Take the model's key, check the model, and aim the VPU at its room, which holds nothing until it is decrypted.
 * `*description` lasts until the next call. */
enum vpudrv_load_status vpudrv_select_model(struct vpudrv *vpu, const struct vpudrv_booted *model,
                                            const struct vpudrv_description **description);

/* Decrypt all of the selected model: to its room or, with `to_vpu`, straight to the VPU. */
enum vpudrv_load_status vpudrv_decrypt(struct vpudrv *vpu, const struct vpudrv_booted *model, bool to_vpu);

/* Decrypt any bytes of the selected model to their place in its room. */
enum vpudrv_load_status vpudrv_decrypt_part(const struct vpudrv_booted *model, uint32_t offset, uint32_t size);

#ifdef __cplusplus
}
#endif

#endif
