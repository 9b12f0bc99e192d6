/* What the test modules share: gates, faults on demand, and a protocol of one-line commands. */
#pragma once

#include <fcntl.h>
#include <ferry.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void file_append(ferry_str name, long number) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)name.len, name.ptr);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || dprintf(file, "%ld\n", number) < 0) abort();
    close(file);
}

static inline void gate_arrive(ferry_str gate) {
    file_append(gate, getpid());
}

static inline bool gate_is_open(ferry_str gate) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.open", (int)gate.len, gate.ptr);
    return access(path, F_OK) == 0;
}

/* Tells the test that this process is here, and blocks until the test opens the gate. */
static inline void gate_wait(ferry_str gate) {
    gate_arrive(gate);
    while (!gate_is_open(gate)) usleep(2000);
}

/* A real fault, at an address that no sanitizer looks at first. */
__attribute__((noinline, unused, no_sanitize("address", "undefined"))) static void
fault_segv(void) {
    volatile int *volatile nowhere = NULL;
    *nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

/* A fault is "fail", "crash", "abort", "exit", the path of a gate to wait at, or "" for none. */
static inline int fault_raise(ferry_str fault) {
    if (ferry_str_equal(fault, FERRY_STR("fail"))) return FERRY_EFAILED;
    if (ferry_str_equal(fault, FERRY_STR("crash"))) fault_segv();
    if (ferry_str_equal(fault, FERRY_STR("abort"))) abort();
    if (ferry_str_equal(fault, FERRY_STR("exit"))) _exit(3);
    if (fault.len) gate_wait(fault);
    return 0;
}

/* Whether the line is `word`, or `word NUMBER`. */
static inline bool line_is(const ferry_msg *msg, const char *word, uint64_t *number) {
    ferry_str line = ferry_msg_bytes(msg);
    size_t length = strlen(word);
    if (line.len < length || memcmp(line.ptr, word, length)) return false;
    if (line.len > length && line.ptr[length] != ' ') return false;
    *number = 0;
    for (size_t i = length + 1; i < line.len; i++) *number = *number * 10 + (line.ptr[i] - '0');
    return true;
}

__attribute__((format(printf, 2, 3))) static inline int line_write(ferry_ctx *ctx,
                                                                   const char *format, ...) {
    char line[256];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    ferry_write(ctx, ferry_cstr(line));
    return ferry_write(ctx, FERRY_STR("\n"));
}

/* The period is prime, so that a lost or repeated block shows. */
enum { PATTERN_PERIOD = 251, PATTERN_BLOCK = PATTERN_PERIOD * 64 };

static inline int pattern_write(ferry_ctx *ctx, size_t size) {
    char block[PATTERN_BLOCK];
    for (size_t i = 0; i < sizeof block; i++) block[i] = (char)(i % PATTERN_PERIOD);
    int error = 0;
    for (size_t part; size && !error; size -= part) {
        part = size < sizeof block ? size : sizeof block;
        error = ferry_write(ctx, (ferry_str){block, part});
    }
    return error;
}
