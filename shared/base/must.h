/* Assertions that stay on in production, and allocations too small to recover from. */
#pragma once

#include <stddef.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

static inline size_t power_of_two_from(size_t least) {
    size_t power = 1;
    while (power < least) power *= 2;
    return power;
}

/* For ferry's own bugs, never for what a client, a setting, a module or the system can cause. */
#define MUST(condition) (LIKELY(condition) ? (void)0 : must_fail(#condition, __FILE__, __LINE__))

_Noreturn void must_fail(const char *condition, const char *file, int line);

/* These end the process when memory runs out. Sizes that a client chooses go through a buffer. */
__attribute__((malloc, returns_nonnull)) void *must_alloc(size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *must_resize(void *memory, size_t size);
__attribute__((malloc, returns_nonnull)) char *must_copy(const char *text, size_t length);
__attribute__((format(printf, 1, 2), returns_nonnull)) char *must_format(const char *format, ...);
