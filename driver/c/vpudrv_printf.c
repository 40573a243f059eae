/* A tiny printf that needs no library, not even the compiler's own for division. */
#include <stdarg.h>
#include <stdint.h>

#include "vpudrv_host.h"

#define MAX_DECIMALS 9
#define TWO_TO_THE_32 4294967296.0
/* The largest double has 309 digits before the point. */
#define NUMBER_SIZE (309 + 1 + MAX_DECIMALS)

struct output {
    char text[128];
    size_t length;
};

struct conversion {
    bool left_aligned, zero_padded;
    unsigned width, longs;
    int precision;
};

static void flush(struct output *out)
{
    out->text[out->length] = '\0';
    vpudrv_print(out->text);
    out->length = 0;
}

static void put(struct output *out, char character)
{
    if (out->length == sizeof out->text - 1)
        flush(out);
    if (character)
        out->text[out->length++] = character;
}

static void put_padded(struct output *out, const struct conversion *how, const char *sign, const char *text,
                       const char *end)
{
    size_t length = (size_t)(end - text);
    for (const char *next = sign; *next; next++)
        length++;
    for (; !how->left_aligned && !how->zero_padded && length < how->width; length++)
        put(out, ' ');
    while (*sign)
        put(out, *sign++);
    for (; !how->left_aligned && length < how->width; length++)
        put(out, '0');
    while (text < end)
        put(out, *text++);
    for (; length < how->width; length++)
        put(out, ' ');
}

/* Divide in place, a bit at a time, and return the remainder. */
static unsigned divide(uint64_t *value, unsigned divisor)
{
    unsigned remainder = 0;
    for (unsigned bit = 0; bit < 64; bit++) {
        remainder = remainder << 1 | (unsigned)(*value >> 63);
        *value <<= 1;
        if (remainder >= divisor) {
            remainder -= divisor;
            *value |= 1;
        }
    }
    return remainder;
}

/* Write at least `count` digits, backwards from `end`, and return where they start. */
static char *digits(char *end, uint64_t value, char kind, int count)
{
    const char *symbols = kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
    for (; value || count > 0; count--)
        *--end = symbols[divide(&value, kind == 'u' ? 10 : 16)];
    return end;
}

/* Exact to about 15 significant digits. */
static char *fixed_point(char *end, double value, int decimals)
{
    uint32_t scale = 1;
    int zeros = 0;
    for (int place = 0; place < decimals; place++)
        scale *= 10;
    for (; value >= 1e19; zeros++)
        value /= 10;
    uint32_t high = (uint32_t)(value / TWO_TO_THE_32);
    value -= high * TWO_TO_THE_32;
    uint32_t low = (uint32_t)value;
    uint64_t whole = (uint64_t)high << 32 | low;
    double scaled = (value - low) * scale;
    uint32_t fraction = (uint32_t)scaled;
    double rest = scaled - fraction;
    bool odd = (decimals ? fraction : low) & 1;
    if ((rest > 0.5 || (rest == 0.5 && odd)) && ++fraction == scale) {
        fraction = 0;
        whole++;
    }
    if (decimals) {
        end = digits(end, fraction, 'u', decimals);
        *--end = '.';
    }
    return digits(digits(end, 0, 'u', zeros), whole, 'u', 1);
}

static void put_double(struct output *out, struct conversion *how, double value)
{
    char number[NUMBER_SIZE], *end = number + sizeof number;
    const char *sign = __builtin_signbit(value) ? "-" : "";
    if (__builtin_isfinite(value)) {
        int decimals = how->precision < 0 ? 6 : how->precision > MAX_DECIMALS ? MAX_DECIMALS : how->precision;
        put_padded(out, how, sign, fixed_point(end, __builtin_fabs(value), decimals), end);
    } else {
        const char *name = __builtin_isnan(value) ? "nan" : "inf";
        how->zero_padded = false;
        put_padded(out, how, sign, name, name + 3);
    }
}

static void put_integer(struct output *out, const struct conversion *how, const char *sign, uint64_t value, char kind)
{
    char number[20], *end = number + sizeof number;
    put_padded(out, how, sign, digits(end, value, kind, 1), end);
}

static void put_string(struct output *out, const struct conversion *how, const char *text)
{
    const char *end = text = text ? text : "(null)";
    while ((how->precision < 0 || end - text < how->precision) && *end)
        end++;
    put_padded(out, how, "", text, end);
}

static unsigned parse_number(const char **format)
{
    unsigned number = 0;
    while (**format >= '0' && **format <= '9')
        number = number * 10 + (unsigned)(*(*format)++ - '0');
    return number;
}

/* Read from just after a %, and return where its letter is. */
static const char *parse_conversion(const char *format, struct conversion *how)
{
    how->left_aligned = how->zero_padded = false;
    for (; *format == '-' || *format == '0'; format++)
        *(*format == '-' ? &how->left_aligned : &how->zero_padded) = true;
    how->width = parse_number(&format);
    how->precision = -1;
    if (*format == '.') {
        format++;
        how->precision = (int)parse_number(&format);
    }
    for (how->longs = 0; *format == 'l' || *format == 'z'; format++)
        how->longs++;
    return format;
}

static bool convert(struct output *out, struct conversion *how, char kind, va_list *arguments)
{
    if (kind == 'd' || kind == 'i') {
        int64_t value = how->longs > 1 ? va_arg(*arguments, long long)
                        : how->longs   ? va_arg(*arguments, long)
                                       : va_arg(*arguments, int);
        put_integer(out, how, value < 0 ? "-" : "", value < 0 ? -(uint64_t)value : (uint64_t)value, 'u');
    } else if (kind == 'u' || kind == 'x' || kind == 'X') {
        uint64_t value = how->longs > 1 ? va_arg(*arguments, unsigned long long)
                         : how->longs   ? va_arg(*arguments, unsigned long)
                                        : va_arg(*arguments, unsigned);
        put_integer(out, how, "", value, kind);
    } else if (kind == 'p') {
        put_integer(out, how, "0x", (uintptr_t)va_arg(*arguments, void *), 'x');
    } else if (kind == 'c') {
        char character = (char)va_arg(*arguments, int);
        put_padded(out, how, "", &character, &character + 1);
    } else if (kind == 's') {
        put_string(out, how, va_arg(*arguments, const char *));
    } else if (kind == 'f') {
        put_double(out, how, va_arg(*arguments, double));
    } else if (kind == '%') {
        put(out, '%');
    } else {
        return false;
    }
    return true;
}

void vpudrv_printf(const char *format, ...)
{
    struct output out;
    va_list arguments;
    /* After an unknown conversion, there is no telling which argument comes next. */
    bool understood = true;
    out.length = 0;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format == '%' && understood) {
            struct conversion how;
            const char *letter = parse_conversion(format + 1, &how);
            understood = convert(&out, &how, *letter, &arguments);
            if (understood) {
                format = letter;
                continue;
            }
        }
        put(&out, *format);
    }
    va_end(arguments);
    flush(&out);
}
