/* The monotonic clock, which all processes of a server share. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_ms(void) {
    return clock_ns() / 1000000;
}

/* Several times cheaper than clock_ms, and up to one kernel tick behind it. */
static inline uint64_t clock_coarse_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* One step of a busy wait. */
static inline void clock_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}
