/* Assertions that stay on in production, and allocations too small to recover from. */
#include "shared/base/must.h"

#include "shared/log/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void must_fail(const char *condition, const char *file, int line) {
    log_error("%s:%d: assertion failed: %s", file, line, condition);
    abort();
}

static void *allocated(void *memory) {
    if (memory) return memory;
    log_error("out of memory");
    abort();
}

void *must_alloc(size_t size) {
    return allocated(calloc(1, size ? size : 1));
}

void *must_resize(void *memory, size_t size) {
    return allocated(realloc(memory, size ? size : 1));
}

char *must_copy(const char *text, size_t length) {
    char *copy = must_alloc(length + 1);
    if (length) memcpy(copy, text, length);
    return copy;
}

char *must_format(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return allocated(length < 0 ? NULL : text);
}
