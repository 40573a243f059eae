/* What the service needs from the board. linux/vpudrv_linux.c has it from Linux's files. vpudrv_board.c has weak
 * versions for a bare board with none of these things: define the ones that yours has. */
#ifndef VPUDRV_BOARD_H
#define VPUDRV_BOARD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

bool vpudrv_board_has_kernel_driver(void);
uint32_t vpudrv_board_calibration(void);
int32_t vpudrv_board_millidegrees(void);
uint32_t vpudrv_board_ecc_errors(void);
void vpudrv_board_feed_watchdog(void); /* The first call starts it. */
void vpudrv_board_stop_watchdog(void);
void vpudrv_board_light_alarm(bool lit);
bool vpudrv_board_try_lock(void);
void vpudrv_board_unlock(void);
/* Copy part of the previous model, and return how many bytes there were. */
uint32_t vpudrv_board_read_backup(uint32_t offset, uint8_t *buffer, uint32_t size);

#ifdef __cplusplus
}
#endif

#endif
