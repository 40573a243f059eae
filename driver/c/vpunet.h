/* The operators of a .cmod, for the engines that 'vpuemu model c' writes. The int8 ones give the same bytes as
 * Python's vpumodel, whose graph.py defines them all. Nothing here allocates, divides an integer or needs a libc. */
#ifndef VPUNET_H
#define VPUNET_H

#include <stdbool.h>
#include <stdint.h>

#include "vpudrv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A convolution works on this many outputs at a time. Its scratch holds as many int16_t for each term of a sum. */
#define VPUNET_TILE 16
#define VPUNET_RANK 6

struct vpunet_shape {
    int32_t channels, height, width, zero_point;
};

struct vpunet_window {
    int32_t height, width, stride_y, stride_x, top, left, dilation_y, dilation_x;
};

struct vpunet_conv {
    struct vpunet_shape in, out; /* The channels are those of one group. */
    struct vpunet_window window;
    int32_t groups, low;
    const int8_t *weights;
    const int32_t *bias, *multiplier;
};

struct vpunet_pool {
    struct vpunet_shape in, out;
    struct vpunet_window window;
    enum { VPUNET_MAX, VPUNET_AVERAGE, VPUNET_AVERAGE_WITH_PADDING } kind;
};

struct vpunet_select {
    struct vpunet_shape in, out;
    const int32_t *channels, *rows, *columns; /* Null keeps that axis as it is. */
};

void vpunet_input(const uint8_t *frame, int32_t width, int32_t height, bool bgr, int8_t *out);
void vpunet_conv(const struct vpunet_conv *conv, const int8_t *in, int16_t *scratch, int8_t *out);
void vpunet_pool(const struct vpunet_pool *pool, const int8_t *in, int8_t *out);
void vpunet_select(const struct vpunet_select *select, const int8_t *in, int8_t *out);
void vpunet_lookup(const int8_t *table, const int8_t *in, int32_t count, int8_t *out);
void vpunet_add(const int8_t *a, int32_t a_times, const int8_t *b, int32_t b_times, int32_t offset, int32_t low,
                int32_t count, int8_t *out);
void vpunet_copy(const int8_t *in, int32_t count, int8_t *out);

/* The float tail. */

enum vpunet_operation { VPUNET_COPY, VPUNET_SIGMOID, VPUNET_EXP, VPUNET_ADD, VPUNET_SUB, VPUNET_MUL, VPUNET_DIV, VPUNET_POW };

/* One operation on each position of a shape. The operands and the output each have their own strides. */
struct vpunet_map {
    enum vpunet_operation operation;
    int32_t shape[VPUNET_RANK], a[VPUNET_RANK], b[VPUNET_RANK], out[VPUNET_RANK];
};

struct vpunet_head {
    enum { VPUNET_YOLOV5, VPUNET_FASTESTDET, VPUNET_BOXES_SCORES } kind;
    int32_t down, across, classes, width, height;
    uint32_t max_boxes;
    float threshold;
};

void vpunet_dequantize(const int8_t *in, int32_t zero_point, float scale, int32_t count, float *out);
void vpunet_map(const struct vpunet_map *map, const float *a, const float *b, float *out);
void vpunet_softmax(const float *in, int32_t before, int32_t length, int32_t after, float *out);
/* Writes the raw boxes, best first, and returns their number. */
uint32_t vpunet_decode(const struct vpunet_head *head, const float *first, const float *second, struct vpudrv_box *boxes);

#ifdef __cplusplus
}
#endif

#endif
