/* Formats log lines and writes each with one system call. It takes no lock and allocates nothing,
 * so the crash handler can use it too. */
#include "shared/log/log.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { LINE_BYTES = PIPE_BUF, LIMIT_LINES = 5, LIMIT_WINDOW = 10000 };

static const char *log_role = "ferry";
static ferry_level log_threshold = FERRY_INFO;

void log_start(const char *role, ferry_level threshold) {
    log_role = role;
    log_threshold = threshold;
}

/* UTC, worked out here because gmtime_r takes a lock. Years are counted from March. */
static int log_stamp(char *line, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long second = now.tv_sec % 86400, days = now.tv_sec / 86400 + 719468;
    long century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
    long year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
    long month = (5 * in_year + 2) / 153, day = (5 * in_year + 2) % 153 / 5 + 1;
    return snprintf(line, size, "%ld-%02ld-%02ldT%02ld:%02ld:%02ld.%03ldZ",
                    century * 100 + year + (month >= 10), (month + 2) % 12 + 1, day, second / 3600,
                    second / 60 % 60, second % 60, now.tv_nsec / 1000000);
}

/* Copies what fits, with control characters and broken UTF-8 as \xNN. */
static size_t log_escape(char *line, size_t used, ferry_str text) {
    while (text.len && used + 8 < LINE_BYTES) {
        uint8_t first = (uint8_t)text.ptr[0];
        size_t length = text_utf8_length(text);
        bool control = first < 0x20 || first == 0x7f ||
                       (first == 0xc2 && length == 2 && (uint8_t)text.ptr[1] < 0xa0);
        if (control || !length) {
            used += (size_t)snprintf(line + used, 5, "\\x%02x", first);
            length = 1;
        } else {
            memcpy(line + used, text.ptr, length);
            used += length;
        }
        text = text_after(text, length);
    }
    return used;
}

void ferry_log_str(ferry_level level, ferry_str text) {
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    if (level < log_threshold) return;
    int saved = errno;
    char line[LINE_BYTES];
    size_t used = (size_t)log_stamp(line, sizeof line);
    used += (size_t)snprintf(line + used, sizeof line - used,
                             " %-5s %s[%d]: ", levels[level > FERRY_ERROR ? FERRY_ERROR : level],
                             log_role, getpid());
    used = log_escape(line, used, text);
    line[used++] = '\n';
    while (write(STDERR_FILENO, line, used) < 0 && errno == EINTR) continue;
    errno = saved;
}

__attribute__((format(printf, 2, 0))) static void log_format(ferry_level level, const char *format,
                                                             va_list args) {
    char text[LINE_BYTES];
    if (level >= log_threshold && vsnprintf(text, sizeof text, format, args) >= 0)
        ferry_log_str(level, text_from(text));
}

void ferry_log(ferry_level level, const char *format, ...) {
    va_list args;
    va_start(args, format);
    log_format(level, format, args);
    va_end(args);
}

void log_within(log_limit *limit, ferry_level level, const char *format, ...) {
    uint64_t now = clock_coarse_ms();
    if (!limit->lines || now - limit->window_start >= LIMIT_WINDOW) {
        if (limit->lines > LIMIT_LINES)
            ferry_log(level, "left out %u lines like the next", limit->lines - LIMIT_LINES);
        *limit = (log_limit){now, 0};
    }
    if (++limit->lines > LIMIT_LINES) return;
    va_list args;
    va_start(args, format);
    log_format(level, format, args);
    va_end(args);
}
