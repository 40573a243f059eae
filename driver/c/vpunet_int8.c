#include "vpunet.h"

#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

#define TILE VPUNET_TILE

static int32_t clamp(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

void vpunet_input(const uint8_t *frame, int32_t width, int32_t height, bool bgr, int8_t *out)
{
    int32_t area = width * height;
    int8_t *red = out + (bgr ? 2 * area : 0), *green = out + area, *blue = out + (bgr ? 0 : 2 * area);
    for (int32_t y = 0; y < height; y++) {
        const uint8_t *luma = frame + y * width, *chroma = frame + area + (y >> 1) * width;
        for (int32_t x = 0; x < width; x++) {
            int32_t c = 298 * (luma[x] - 16) + 128, d = chroma[x & ~1] - 128, e = chroma[x | 1] - 128;
            *red++ = (int8_t)(clamp((c + 409 * e) >> 8, 0, 255) - 128);
            *green++ = (int8_t)(clamp((c - 100 * d - 208 * e) >> 8, 0, 255) - 128);
            *blue++ = (int8_t)(clamp((c + 516 * d) >> 8, 0, 255) - 128);
        }
    }
}

/* One term of a tile's sums: the input less its zero point, and 0 outside the row. */
static inline void gather(const int8_t *row, int32_t width, int32_t x, int32_t stride, int32_t zero_point, int16_t *term)
{
#ifdef __ARM_NEON
    if (stride <= 2 && x >= 0 && x + TILE * stride <= width) {
        int8x16_t values = stride == 1 ? vld1q_s8(row + x) : vld2q_s8(row + x).val[0];
        int8x8_t zero = vdup_n_s8((int8_t)zero_point);
        vst1q_s16(term, vsubl_s8(vget_low_s8(values), zero));
        vst1q_s16(term + 8, vsubl_s8(vget_high_s8(values), zero));
        return;
    }
#endif
    for (int32_t lane = 0; lane < TILE; lane++, x += stride)
        term[lane] = (int16_t)((uint32_t)x < (uint32_t)width ? row[x] - zero_point : 0);
}

#ifdef __ARM_NEON
static inline int16x4_t rescale(int32x4_t sums, int32_t multiplier, int32_t zero_point)
{
    int32x2_t first = vqrshrn_n_s64(vmull_n_s32(vget_low_s32(sums), multiplier), 16);
    int32x2_t second = vqrshrn_n_s64(vmull_n_s32(vget_high_s32(sums), multiplier), 16);
    return vqmovn_s32(vqaddq_s32(vcombine_s32(first, second), vdupq_n_s32(zero_point)));
}

static inline void sum_tile(const struct vpunet_conv *conv, int32_t channel, const int16_t *terms, int32_t count, int8_t *out)
{
    const int8_t *weights = conv->weights + channel * count;
    int32x4_t a = vdupq_n_s32(conv->bias[channel]), b = a, c = a, d = a;
    for (int32_t term = 0; term < count; term++, terms += TILE) {
        int16x8_t first = vld1q_s16(terms), second = vld1q_s16(terms + 8);
        a = vmlal_n_s16(a, vget_low_s16(first), weights[term]);
        b = vmlal_n_s16(b, vget_high_s16(first), weights[term]);
        c = vmlal_n_s16(c, vget_low_s16(second), weights[term]);
        d = vmlal_n_s16(d, vget_high_s16(second), weights[term]);
    }
    int32_t multiplier = conv->multiplier[channel], zero = conv->out.zero_point;
    int8x8_t first = vqmovn_s16(vcombine_s16(rescale(a, multiplier, zero), rescale(b, multiplier, zero)));
    int8x8_t second = vqmovn_s16(vcombine_s16(rescale(c, multiplier, zero), rescale(d, multiplier, zero)));
    vst1q_s8(out, vmaxq_s8(vcombine_s8(first, second), vdupq_n_s8((int8_t)conv->low)));
}
#else
static inline void sum_tile(const struct vpunet_conv *conv, int32_t channel, const int16_t *terms, int32_t count, int8_t *out)
{
    const int8_t *weights = conv->weights + channel * count;
    int32_t sums[TILE];
    for (int32_t lane = 0; lane < TILE; lane++)
        sums[lane] = conv->bias[channel];
    for (int32_t term = 0; term < count; term++, terms += TILE)
        for (int32_t lane = 0; lane < TILE; lane++)
            sums[lane] += weights[term] * terms[lane];
    for (int32_t lane = 0; lane < TILE; lane++) {
        int64_t value = (((int64_t)sums[lane] * conv->multiplier[channel] + 32768) >> 16) + conv->out.zero_point;
        out[lane] = (int8_t)(value < conv->low ? conv->low : value > 127 ? 127 : value);
    }
}
#endif

static void conv_tile(const struct vpunet_conv *conv, int32_t group, int32_t y, int32_t x, const int8_t *in,
                      int16_t *scratch, int8_t *out)
{
    const struct vpunet_shape from = conv->in, to = conv->out;
    const struct vpunet_window window = conv->window;
    int16_t *term = scratch;
    for (int32_t channel = group * from.channels; channel < (group + 1) * from.channels; channel++) {
        for (int32_t ky = 0; ky < window.height; ky++) {
            int32_t row = y * window.stride_y + ky * window.dilation_y - window.top;
            bool inside = (uint32_t)row < (uint32_t)from.height;
            const int8_t *values = inside ? in + (channel * from.height + row) * from.width : in;
            for (int32_t kx = 0; kx < window.width; kx++, term += TILE)
                gather(values, inside ? from.width : 0, x * window.stride_x + kx * window.dilation_x - window.left,
                       window.stride_x, from.zero_point, term);
        }
    }
    int32_t count = from.channels * window.height * window.width, lanes = to.width - x;
    for (int32_t channel = group * to.channels; channel < (group + 1) * to.channels; channel++) {
        int8_t part[TILE], *target = out + (channel * to.height + y) * to.width + x;
        sum_tile(conv, channel, scratch, count, lanes < TILE ? part : target);
        if (lanes < TILE)
            vpunet_copy(part, lanes, target);
    }
}

void vpunet_conv(const struct vpunet_conv *conv, const int8_t *in, int16_t *scratch, int8_t *out)
{
    for (int32_t group = 0; group < conv->groups; group++)
        for (int32_t y = 0; y < conv->out.height; y++)
            for (int32_t x = 0; x < conv->out.width; x += TILE)
                conv_tile(conv, group, y, x, in, scratch, out);
}

/* The quotient is below 256. */
static int32_t small_quotient(int32_t sum, int32_t count)
{
    int32_t quotient = 0;
    for (int32_t bit = 128; bit; bit >>= 1)
        if ((quotient | bit) * count <= sum)
            quotient |= bit;
    return quotient;
}

static int8_t pool_window(const struct vpunet_pool *pool, const int8_t *plane, int32_t top, int32_t left)
{
    int32_t bottom = clamp(top + pool->window.height, 0, pool->in.height);
    int32_t right = clamp(left + pool->window.width, 0, pool->in.width);
    int32_t greatest = -128, sum = 0, count = 0;
    for (int32_t y = top < 0 ? 0 : top; y < bottom; y++) {
        for (int32_t x = left < 0 ? 0 : left; x < right; x++, count++) {
            int32_t value = plane[y * pool->in.width + x];
            greatest = value > greatest ? value : greatest;
            sum += value + 128;
        }
    }
    if (pool->kind == VPUNET_MAX)
        return (int8_t)greatest;
    if (pool->kind == VPUNET_AVERAGE_WITH_PADDING) {
        int32_t all = pool->window.height * pool->window.width;
        sum += (all - count) * (pool->in.zero_point + 128);
        count = all;
    }
    return (int8_t)(small_quotient(sum + (count >> 1), count) - 128);
}

void vpunet_pool(const struct vpunet_pool *pool, const int8_t *in, int8_t *out)
{
    const struct vpunet_window window = pool->window;
    for (int32_t channel = 0; channel < pool->out.channels; channel++, in += pool->in.height * pool->in.width)
        for (int32_t y = 0; y < pool->out.height; y++)
            for (int32_t x = 0; x < pool->out.width; x++)
                *out++ = pool_window(pool, in, y * window.stride_y - window.top, x * window.stride_x - window.left);
}

void vpunet_select(const struct vpunet_select *select, const int8_t *in, int8_t *out)
{
    const struct vpunet_shape from = select->in, to = select->out;
    for (int32_t c = 0; c < to.channels; c++) {
        int32_t channel = select->channels ? select->channels[c] : c;
        for (int32_t y = 0; y < to.height; y++, out += to.width) {
            int32_t row = select->rows ? select->rows[y] : y, start = (channel * from.height + row) * from.width;
            if ((channel | row) >= 0 && !select->columns) {
                vpunet_copy(in + start, to.width, out);
                continue;
            }
            for (int32_t x = 0; x < to.width; x++) {
                int32_t column = select->columns ? select->columns[x] : x;
                out[x] = (channel | row | column) < 0 ? (int8_t)to.zero_point : in[start + column];
            }
        }
    }
}

void vpunet_lookup(const int8_t *table, const int8_t *in, int32_t count, int8_t *out)
{
    for (int32_t at = 0; at < count; at++)
        out[at] = table[in[at] + 128];
}

void vpunet_add(const int8_t *a, int32_t a_times, const int8_t *b, int32_t b_times, int32_t offset, int32_t low,
                int32_t count, int8_t *out)
{
    for (int32_t at = 0; at < count; at++)
        out[at] = (int8_t)clamp((a[at] * a_times + b[at] * b_times + offset) >> 16, low, 127);
}

void vpunet_copy(const int8_t *in, int32_t count, int8_t *out)
{
    int32_t at = 0;
#ifdef __ARM_NEON
    for (; at + 16 <= count; at += 16)
        vst1q_s8(out + at, vld1q_s8(in + at));
#endif
    for (; at < count; at++)
        out[at] = in[at];
}
