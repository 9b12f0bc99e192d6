/* The shape of a log line. It takes no lock and allocates nothing, for the crash handler's sake. */
#include "shared/log/line.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_ENDING = 3 };

/* UTC, worked out here because gmtime_r takes a lock. Years are counted from March. */
static void line_stamp(char *line, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long second = now.tv_sec % 86400, days = now.tv_sec / 86400 + 719468;
    long century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
    long year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
    long month = (5 * in_year + 2) / 153, day = (5 * in_year + 2) % 153 / 5 + 1;
    snprintf(line, size, "%ld-%02ld-%02ldT%02ld:%02ld:%02ld.%03ldZ",
             century * 100 + year + (month >= 10), (month + 2) % 12 + 1, day, second / 3600,
             second / 60 % 60, second % 60, now.tv_nsec / 1000000);
}

static bool is_control(ferry_str character) {
    uint8_t first = (uint8_t)character.ptr[0];
    if (character.len == 2) return first == 0xc2 && (uint8_t)character.ptr[1] < 0xa0;
    return first < 0x20 || first == 0x7f;
}

int line_escape(char *out, ferry_str *text) {
    ferry_str character = {text->ptr, text_utf8_length(*text)};
    bool plain = character.len && !is_control(character);
    *text = text_after(*text, plain ? character.len : 1);
    if (!plain) return snprintf(out, LINE_LONGEST_ESCAPE + 1, "\\x%02x", (uint8_t)character.ptr[0]);
    memcpy(out, character.ptr, character.len);
    return (int)character.len;
}

static int json_escape(char *out, ferry_str *text) {
    ferry_str character = {text->ptr, text_utf8_length(*text)};
    if (character.len && !is_control(character)) {
        int quoted = character.ptr[0] == '"' || character.ptr[0] == '\\';
        out[0] = '\\';
        return quoted + line_escape(out + quoted, text);
    }
    *text = text_after(*text, character.len ? character.len : 1);
    return snprintf(out, LINE_LONGEST_ESCAPE + 1, "\\u%04x",
                    character.len ? (uint8_t)character.ptr[character.len - 1] : 0xfffd);
}

size_t line_begin(char line[LINE_BYTES], log_format format, const char *role, ferry_level level) {
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    char stamp[64];
    line_stamp(stamp, sizeof stamp);
    return (size_t)snprintf(line, LINE_BYTES,
                            format == LOG_FORMAT_JSON
                                ? "{\"time\":\"%s\",\"level\":\"%s\",\"role\":\"%s\",\"pid\":%d,"
                                  "\"message\":\""
                                : "%s %-5s %s[%d]: ",
                            stamp, levels[level], role, getpid());
}

size_t line_finish(char line[LINE_BYTES], size_t used, log_format format, ferry_str text) {
    bool json = format == LOG_FORMAT_JSON;
    while (text.len && used + LINE_LONGEST_ESCAPE + LONGEST_ENDING <= LINE_BYTES) {
        char first = *text.ptr;
        if (LIKELY(first >= ' ' && first <= '~' && !(json && (first == '"' || first == '\\')))) {
            line[used++] = first;
            text = text_after(text, 1);
        } else {
            used += (size_t)(json ? json_escape : line_escape)(line + used, &text);
        }
    }
    if (json) {
        line[used++] = '"';
        line[used++] = '}';
    }
    line[used++] = '\n';
    return used;
}
