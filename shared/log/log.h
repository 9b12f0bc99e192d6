/* The log: one whole line for each event, from any process or thread, or from a signal handler. */
#pragma once

#include "shared/config/config.h"
#include "shared/memory/counter.h"

/* Names this process in its lines ("master", "io", ...), and drops lines below `threshold`. */
void log_start(const char *role, ferry_level threshold);

/* The same with all of the log's settings. Lines that are lost or left out count in `totals`, which
 * may be NULL. */
void log_configure(const char *role, const config *c, counters *totals);

/* Unlike a module's ferry_log, these are not held to log_rate. */
__attribute__((format(printf, 2, 3))) void log_at(ferry_level level, const char *format, ...);

#define log_info(...) log_at(FERRY_INFO, __VA_ARGS__)
#define log_warn(...) log_at(FERRY_WARN, __VA_ARGS__)
#define log_error(...) log_at(FERRY_ERROR, __VA_ARGS__)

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

/* For a steady stream of info lines, which then share a write. They wait for log_flush, or for this
 * thread's next line of another sort. */
void log_gather(ferry_str text);
void log_flush(void);

/* From now on each event goes to `writer`, which passes it on to log_emit when it sees fit. */
typedef void log_writer(ferry_level level, ferry_str text);
void log_divert(log_writer *writer);
void log_emit(ferry_level level, ferry_str text);

/* Writes finished lines, PIPE_BUF bytes at most. Those that are not taken are counted, and are
 * owned up to before the next that are. */
void log_put(ferry_str lines);
