/* The three CRCs of a .cmod. They find accidents, not tampering. */
#ifndef VPUDRV_INTEGRITY_H
#define VPUDRV_INTEGRITY_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum vpudrv_damage { VPUDRV_SOUND, VPUDRV_HEADER_CRC, VPUDRV_SAMPLED_CRC, VPUDRV_FULL_CRC };

/* Check the model in a buffer of `room` bytes, cheapest CRC first. `pause`, unless null, is called every 64 KiB. */
enum vpudrv_damage vpudrv_check_model(const void *model, uint32_t room, bool full, void (*pause)(void *), void *context);

#ifdef __cplusplus
}
#endif

#endif
