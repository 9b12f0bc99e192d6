/* The log: one whole line for each event, from any process or thread. */
#pragma once

#include <ferry.h>

/* Names this process in its lines ("master", "io", ...), and drops lines below `threshold`. */
void log_start(const char *role, ferry_level threshold);

#define log_debug(...) ferry_log(FERRY_DEBUG, __VA_ARGS__)
#define log_info(...) ferry_log(FERRY_INFO, __VA_ARGS__)
#define log_warn(...) ferry_log(FERRY_WARN, __VA_ARGS__)
#define log_error(...) ferry_log(FERRY_ERROR, __VA_ARGS__)

typedef struct log_limit {
    uint64_t window_start;
    uint32_t lines;
} log_limit;

__attribute__((format(printf, 3, 4))) void log_within(log_limit *limit, ferry_level level,
                                                      const char *format, ...);

/* For events that clients or load can repeat: each call site writes a few lines, then counts. */
#define log_limited(level, ...)                                                                    \
    do {                                                                                           \
        static log_limit limit_;                                                                   \
        log_within(&limit_, level, __VA_ARGS__);                                                   \
    } while (0)
