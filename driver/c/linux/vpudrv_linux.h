/* The driver as a Linux program, with or without a C library. Compile everything with -DVPUDRV_LINUX. */
#ifndef VPUDRV_LINUX_H
#define VPUDRV_LINUX_H

#include "vpudrv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Map the registers, and each buffer at its `address`, uncached. Give each process its own input and output. */
enum vpudrv_status vpudrv_linux_map(struct vpudrv *vpu, uint32_t input_size, uint32_t model_size);

#ifdef __cplusplus
}
#endif

#endif
