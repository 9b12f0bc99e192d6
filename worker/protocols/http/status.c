/* The two lines that start every response. */
#include "worker/protocols/http/status.h"

#include "shared/base/must.h"
#include "worker/loop/turn.h"

#include <stdio.h>
#include <time.h>

#define LINE(code, phrase) "HTTP/1.1 " #code " " phrase "\r\n"
#define STATUS(code, phrase)                                                                       \
    {                                                                                              \
        code, {                                                                                    \
            LINE(code, phrase), sizeof LINE(code, phrase) - 1                                      \
        }                                                                                          \
    }

static const struct {
    int status;
    ferry_str line;
} lines[] = {
    STATUS(200, "OK"),
    STATUS(101, "Switching Protocols"),
    STATUS(201, "Created"),
    STATUS(202, "Accepted"),
    STATUS(203, "Non-Authoritative Information"),
    STATUS(204, "No Content"),
    STATUS(205, "Reset Content"),
    STATUS(206, "Partial Content"),
    STATUS(300, "Multiple Choices"),
    STATUS(301, "Moved Permanently"),
    STATUS(302, "Found"),
    STATUS(303, "See Other"),
    STATUS(304, "Not Modified"),
    STATUS(307, "Temporary Redirect"),
    STATUS(308, "Permanent Redirect"),
    STATUS(400, "Bad Request"),
    STATUS(401, "Unauthorized"),
    STATUS(402, "Payment Required"),
    STATUS(403, "Forbidden"),
    STATUS(404, "Not Found"),
    STATUS(405, "Method Not Allowed"),
    STATUS(406, "Not Acceptable"),
    STATUS(407, "Proxy Authentication Required"),
    STATUS(408, "Request Timeout"),
    STATUS(409, "Conflict"),
    STATUS(410, "Gone"),
    STATUS(411, "Length Required"),
    STATUS(412, "Precondition Failed"),
    STATUS(413, "Content Too Large"),
    STATUS(414, "URI Too Long"),
    STATUS(415, "Unsupported Media Type"),
    STATUS(416, "Range Not Satisfiable"),
    STATUS(417, "Expectation Failed"),
    STATUS(421, "Misdirected Request"),
    STATUS(422, "Unprocessable Content"),
    STATUS(423, "Locked"),
    STATUS(425, "Too Early"),
    STATUS(426, "Upgrade Required"),
    STATUS(428, "Precondition Required"),
    STATUS(429, "Too Many Requests"),
    STATUS(431, "Request Header Fields Too Large"),
    STATUS(451, "Unavailable For Legal Reasons"),
    STATUS(500, "Internal Server Error"),
    STATUS(501, "Not Implemented"),
    STATUS(502, "Bad Gateway"),
    STATUS(503, "Service Unavailable"),
    STATUS(504, "Gateway Timeout"),
    STATUS(505, "HTTP Version Not Supported"),
    STATUS(507, "Insufficient Storage"),
    STATUS(511, "Network Authentication Required"),
};

ferry_str status_line(int status) {
    static char unnamed[sizeof LINE(599, "")];
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (lines[i].status == status) return lines[i].line;
    snprintf(unnamed, sizeof unnamed, "HTTP/1.1 %03u \r\n", (unsigned)status % 1000);
    return (ferry_str){unnamed, sizeof unnamed - 1};
}

/* The names are spelt out because a module may have set a locale. */
static void date_format(char *line, size_t size, time_t second) {
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    struct tm t;
    gmtime_r(&second, &t);
    snprintf(line, size, "Date: %s, %02d %s %04d %02d:%02d:%02d GMT\r\n", days[t.tm_wday],
             t.tm_mday, months[t.tm_mon], t.tm_year + 1900, t.tm_hour, t.tm_min, t.tm_sec);
}

const char *status_date_line(void) {
    static char line[2 * DATE_LINE_BYTES];
    static uint64_t checked_at = UINT64_MAX;
    static time_t second;
    if (LIKELY(checked_at == turn_time)) return line;
    checked_at = turn_time;
    time_t now = time(NULL);
    if (now != second) date_format(line, sizeof line, second = now);
    return line;
}
