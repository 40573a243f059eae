/* The functions that a compiler may call even in freestanding code. They move single bytes, which are never
 * unaligned, and through volatile, or the compiler would turn each loop back into a call. A C library's own win. */
#include <stddef.h>

#define WEAK __attribute__((weak))

WEAK void *memmove(void *target, const void *source, size_t size)
{
    volatile unsigned char *to = target;
    const volatile unsigned char *from = source;
    if (to < from)
        while (size--)
            *to++ = *from++;
    else
        while (size--)
            to[size] = from[size];
    return target;
}

WEAK void *memcpy(void *target, const void *source, size_t size)
{
    return memmove(target, source, size);
}

WEAK void *memset(void *target, int value, size_t size)
{
    for (volatile unsigned char *to = target; size; size--)
        *to++ = (unsigned char)value;
    return target;
}

WEAK int memcmp(const void *first, const void *second, size_t size)
{
    for (const volatile unsigned char *left = first, *right = second; size; size--) {
        int difference = *left++ - *right++;
        if (difference)
            return difference;
    }
    return 0;
}

#ifdef __ARM_EABI__
/* What clang calls instead on ARM32. */
#define EABI_VERSIONS(alignment)                                                                                \
    WEAK void __aeabi_memcpy##alignment(void *to, const void *from, size_t size) { memmove(to, from, size); }   \
    WEAK void __aeabi_memclr##alignment(void *to, size_t size) { memset(to, 0, size); }
EABI_VERSIONS()
EABI_VERSIONS(4)
EABI_VERSIONS(8)
#endif
