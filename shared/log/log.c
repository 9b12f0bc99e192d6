/* Decides which events are logged, and counts those that are not. It takes no lock and allocates
 * nothing, so the crash handler can use it too. */
#include "shared/log/log.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/log/line.h"
#include "shared/log/sink.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { LIMIT_LINES = 5, LIMIT_WINDOW = 10000 };

static const char *log_role = "ferry";
static ferry_level log_threshold = FERRY_INFO;
static log_format log_shape;
static uint64_t log_rate;
static counters *log_totals;
static log_writer *log_write = log_emit;
static _Atomic uint64_t unreported; /* lines lost since the last that was taken */

static char gathered[LINE_BYTES];
static _Thread_local size_t gathered_length; /* only one thread gathers */

void log_start(const char *role, ferry_level threshold) {
    log_role = role;
    log_threshold = threshold;
}

void log_configure(const char *role, const config *c, counters *totals) {
    log_start(role, (ferry_level)c->log_level);
    log_shape = (log_format)c->log_format;
    log_rate = c->log_rate;
    log_totals = totals;
}

void log_divert(log_writer *writer) {
    log_write = writer;
}

/* Not counters_add, since a module's threads log too. */
static void log_count(counter which, uint64_t lines) {
    if (log_totals) log_totals->value[which] += lines;
}

static ferry_str log_compose(char line[LINE_BYTES], ferry_level level, ferry_str text) {
    size_t front = line_begin(line, log_shape, log_role, level);
    return (ferry_str){line, line_finish(line, front, log_shape, text)};
}

/* Returns whether the destination may take more. */
static bool log_report_losses(void) {
    uint64_t lost = atomic_exchange(&unreported, 0);
    if (!lost) return true;
    char text[96], line[LINE_BYTES];
    snprintf(text, sizeof text, "lost %" PRIu64 " lines that the log's destination did not take",
             lost);
    ferry_str confession = log_compose(line, FERRY_WARN, text_from(text));
    if (sink_write(confession) == confession.len) return true;
    unreported += lost;
    return false;
}

void log_put(ferry_str lines) {
    uint64_t lost = 0;
    for (size_t at = log_report_losses() ? sink_write(lines) : 0; at < lines.len; at++)
        lost += lines.ptr[at] == '\n';
    if (!lost) return;
    unreported += lost;
    log_count(COUNTER_log_lines_lost, lost);
}

void log_flush(void) {
    ferry_str lines = {gathered, gathered_length};
    gathered_length = 0;
    if (lines.len) log_put(lines);
}

/* Lines of one batch and one millisecond begin alike. A signal handler that logs in the middle of
 * this can make lines appear twice, but tears none. */
void log_gather(ferry_str text) {
    static char line[LINE_BYTES];
    static size_t front;
    static uint64_t begun_at;
    if (log_threshold > FERRY_INFO) return;
    uint64_t now = clock_ms();
    if (now != begun_at || !gathered_length)
        front = line_begin(line, log_shape, log_role, FERRY_INFO);
    begun_at = now;
    size_t length = line_finish(line, front, log_shape, text);
    if (length > sizeof gathered - gathered_length) log_flush();
    size_t end = gathered_length + length;
    memcpy(gathered + end - length, line, length);
    atomic_signal_fence(memory_order_release);
    gathered_length = end;
}

void log_emit(ferry_level level, ferry_str text) {
    if (level < log_threshold) return;
    char line[LINE_BYTES];
    log_flush();
    log_put(log_compose(line, level, text));
}

static void log_text(ferry_level level, ferry_str text) {
    int saved = errno;
    log_write(level, text);
    errno = saved;
}

__attribute__((format(printf, 2, 0))) static void log_print(ferry_level level, const char *format,
                                                            va_list args) {
    char text[LINE_BYTES];
    if (level >= log_threshold && vsnprintf(text, sizeof text, format, args) >= 0)
        log_text(level, text_from(text));
}

void log_at(ferry_level level, const char *format, ...) {
    va_list args;
    va_start(args, format);
    log_print(level, format, args);
    va_end(args);
}

void log_within(log_limit *limit, ferry_level level, const char *format, ...) {
    if (level < log_threshold) return;
    uint64_t now = clock_coarse_ms();
    if (!limit->lines || now - limit->window_start >= LIMIT_WINDOW) {
        if (limit->lines > LIMIT_LINES)
            log_at(level, "left out %u lines like the next", limit->lines - LIMIT_LINES);
        *limit = (log_limit){now, 0};
    }
    if (++limit->lines > LIMIT_LINES) {
        log_count(COUNTER_log_lines_limited, 1);
        return;
    }
    va_list args;
    va_start(args, format);
    log_print(level, format, args);
    va_end(args);
}

/* Each level has its own allowance, so a flood of chatter hides no error. */
static bool module_may_log(ferry_level level) {
    static struct { _Atomic uint64_t second, lines; } spent[FERRY_ERROR + 1];
    if (level < log_threshold) return false;
    if (!log_rate) return true;
    uint64_t second = clock_coarse_ms() / 1000;
    if (atomic_exchange(&spent[level].second, second) != second) spent[level].lines = 0;
    uint64_t earlier = spent[level].lines++;
    if (earlier < log_rate) return true;
    if (earlier == log_rate)
        log_at(level, "over log_rate: leaving out the modules' lines of this level for up to 1 s");
    log_count(COUNTER_log_lines_limited, 1);
    return false;
}

static ferry_level level_known(ferry_level level) {
    return level > FERRY_ERROR ? FERRY_ERROR : level;
}

void ferry_log_str(ferry_level level, ferry_str text) {
    if (module_may_log(level_known(level))) log_text(level_known(level), text);
}

void ferry_log(ferry_level level, const char *format, ...) {
    if (!module_may_log(level_known(level))) return;
    va_list args;
    va_start(args, format);
    log_print(level_known(level), format, args);
    va_end(args);
}
