#include "vpunet.h"

#define LN2 0.69314718f

union bits {
    float number;
    int32_t word;
};

static float power_of_two(int32_t exponent)
{
    return (union bits){ .word = (exponent + 127) << 23 }.number;
}

/* 2^n e^r, with |r| at most half of ln 2, where seven terms of the series reach a float's precision. */
static float exponential(float x)
{
    if (!(x > -87.0f && x < 88.7f))
        return x > 0 ? __builtin_inff() : x < 0 ? 0 : x;
    int32_t n = (int32_t)(x * (1 / LN2) + (x < 0 ? -0.5f : 0.5f));
    float r = x - (float)n * 0.693359375f + (float)n * 2.12194440e-4f; /* ln 2 in two parts, the first exact */
    float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return series * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

/* Of a positive number, as n ln 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor of root 2 of 1. */
static float logarithm(float x)
{
    union bits m = { x };
    int32_t n = (m.word - 0x3f3504f3) >> 23;
    m.word -= n * (1 << 23);
    float t = (m.number - 1) / (m.number + 1), s = t * t;
    return (float)n * LN2 + 2 * t * (1 + s * (1 / 3.f + s * (1 / 5.f + s * (1 / 7.f + s * (1 / 9.f)))));
}

static float power(float x, float y)
{
    if (y == 2 || y == 0)
        return y == 2 ? x * x : 1;
    if (x > 0)
        return exponential(y * logarithm(x));
    if (x == 0)
        return y > 0 ? 0 : __builtin_inff();
    if (!(x < 0 && y > -1e9f && y < 1e9f) || (float)(int32_t)y != y)
        return __builtin_nanf("");
    return ((int32_t)y & 1 ? -1.0f : 1.0f) * exponential(y * logarithm(-x));
}

static float sigmoid(float x)
{
    return 1 / (1 + exponential(-x));
}

void vpunet_dequantize(const int8_t *in, int32_t zero_point, float scale, int32_t count, float *out)
{
    for (int32_t at = 0; at < count; at++)
        out[at] = (float)(in[at] - zero_point) * scale;
}

static void map_axis(const struct vpunet_map *map, int axis, const float *a, const float *b, float *out)
{
    int32_t count = map->shape[axis], a_step = map->a[axis], b_step = map->b[axis], out_step = map->out[axis];
    if (axis < VPUNET_RANK - 1) {
        for (int32_t at = 0; at < count; at++)
            map_axis(map, axis + 1, a + at * a_step, b + at * b_step, out + at * out_step);
        return;
    }
#define EACH(operation, result)                           \
    case operation:                                       \
        for (int32_t at = 0; at < count; at++) {          \
            float x = a[at * a_step], y = b[at * b_step]; \
            out[at * out_step] = ((void)y, result);       \
        }                                                 \
        break
    switch (map->operation) {
        EACH(VPUNET_COPY, x);
        EACH(VPUNET_SIGMOID, sigmoid(x));
        EACH(VPUNET_EXP, exponential(x));
        EACH(VPUNET_ADD, x + y);
        EACH(VPUNET_SUB, x - y);
        EACH(VPUNET_MUL, x * y);
        EACH(VPUNET_DIV, x / y);
        EACH(VPUNET_POW, power(x, y));
    }
}

void vpunet_map(const struct vpunet_map *map, const float *a, const float *b, float *out)
{
    map_axis(map, 0, a, b, out);
}

/* The first of the greatest values, or the first NaN. */
static int32_t best_of(const float *values, int32_t count, int32_t step)
{
    int32_t best = 0;
    for (int32_t at = 1; at < count && values[best * step] == values[best * step]; at++)
        if (!(values[at * step] <= values[best * step]))
            best = at;
    return best;
}

void vpunet_softmax(const float *in, int32_t before, int32_t length, int32_t after, float *out)
{
    for (int32_t outer = 0; outer < before; outer++) {
        for (int32_t start = outer * length * after, end = start + after; start < end; start++) {
            float greatest = in[start + best_of(in + start, length, after) * after], sum = 0;
            for (int32_t at = 0; at < length; at++)
                sum += out[start + at * after] = exponential(in[start + at * after] - greatest);
            for (int32_t at = 0; at < length; at++)
                out[start + at * after] /= sum;
        }
    }
}

static void centre_box(struct vpudrv_box *box, float x, float y, float width, float height)
{
    box->x1 = x - width / 2;
    box->y1 = y - height / 2;
    box->x2 = x + width / 2;
    box->y2 = y + height / 2;
}

static void decode_one(const struct vpunet_head *head, const float *first, const float *second, int32_t y, int32_t x,
                       struct vpudrv_box *box)
{
    float width = (float)head->width, height = (float)head->height;
    int32_t row = y * head->across + x, plane = head->down * head->across;
    if (head->kind == VPUNET_YOLOV5) {
        const float *v = first + row * (5 + head->classes);
        box->class_id = best_of(v + 5, head->classes, 1);
        box->score = v[4] * v[5 + box->class_id];
        centre_box(box, v[0], v[1], v[2], v[3]);
    } else if (head->kind == VPUNET_FASTESTDET) {
        const float *v = first + row;
        box->class_id = best_of(v + 5 * plane, head->classes, plane);
        box->score = power(v[0], 0.6f) * power(v[(5 + box->class_id) * plane], 0.4f);
        float tanh_x = 2 * sigmoid(2 * v[plane]) - 1, tanh_y = 2 * sigmoid(2 * v[2 * plane]) - 1;
        centre_box(box, ((float)x + tanh_x) * width / (float)head->across, ((float)y + tanh_y) * height / (float)head->down,
                   width * sigmoid(v[3 * plane]), height * sigmoid(v[4 * plane]));
    } else {
        const float *v = first + row * 4, *scores = second + row * (1 + head->classes) + 1;
        box->class_id = best_of(scores, head->classes, 1);
        box->score = scores[box->class_id];
        box->x1 = v[0] * width;
        box->y1 = v[1] * height;
        box->x2 = v[2] * width;
        box->y2 = v[3] * height;
    }
    box->reserved = 0;
}

static bool is_finite(const struct vpudrv_box *box)
{
    return box->x1 * 0 + box->y1 * 0 + box->x2 * 0 + box->y2 * 0 + box->score * 0 == 0;
}

uint32_t vpunet_decode(const struct vpunet_head *head, const float *first, const float *second, struct vpudrv_box *boxes)
{
    uint32_t count = 0;
    for (int32_t y = 0; y < head->down; y++) {
        for (int32_t x = 0; x < head->across; x++) {
            struct vpudrv_box box;
            decode_one(head, first, second, y, x, &box);
            if (!(box.score > head->threshold) || !is_finite(&box))
                continue;
            if (count == head->max_boxes && box.score <= boxes[count - 1].score)
                continue;
            uint32_t at = count < head->max_boxes ? count++ : count - 1;
            for (; at && boxes[at - 1].score < box.score; at--)
                boxes[at] = boxes[at - 1];
            boxes[at] = box;
        }
    }
    return count;
}
