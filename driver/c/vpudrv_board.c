#include "vpudrv_board.h"

#define WEAK __attribute__((weak))

WEAK bool vpudrv_board_has_kernel_driver(void) { return false; }
WEAK uint32_t vpudrv_board_calibration(void) { return 0; }
WEAK int32_t vpudrv_board_millidegrees(void) { return 0; }
WEAK uint32_t vpudrv_board_ecc_errors(void) { return 0; }
WEAK void vpudrv_board_feed_watchdog(void) {}
WEAK void vpudrv_board_stop_watchdog(void) {}
WEAK void vpudrv_board_light_alarm(bool lit) { (void)lit; }
WEAK bool vpudrv_board_try_lock(void) { return true; }
WEAK void vpudrv_board_unlock(void) {}

WEAK uint32_t vpudrv_board_read_backup(uint32_t offset, uint8_t *buffer, uint32_t size)
{
    (void)offset, (void)buffer, (void)size;
    return 0;
}
