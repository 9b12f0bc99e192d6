/* Writes replies. The host gathers a turn's writes, so pipelined requests share one send. */
#include "resp.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SHORT_STRING = 256, ERROR_MOST = 512 };

ferry_str resp_print_head(char *end, char type, int64_t number) {
    char *at = end;
    *--at = '\n';
    *--at = '\r';
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--at = '-';
    *--at = type;
    return (ferry_str){at, (size_t)(end - at)};
}

static int head_write(ferry_ctx *ctx, char type, int64_t number) {
    char room[RESP_HEAD_MOST];
    return ferry_write(ctx, resp_print_head(room + sizeof room, type, number));
}

int resp_ok(ferry_ctx *ctx) {
    return ferry_write(ctx, FERRY_STR("+OK\r\n"));
}

int resp_nil(ferry_ctx *ctx) {
    return ferry_write(ctx, FERRY_STR("$-1\r\n"));
}

int resp_integer(ferry_ctx *ctx, int64_t number) {
    return head_write(ctx, ':', number);
}

int resp_array(ferry_ctx *ctx, size_t count) {
    return head_write(ctx, '*', (int64_t)count);
}

int resp_string(ferry_ctx *ctx, ferry_str text) {
    if (text.len > SHORT_STRING) {
        head_write(ctx, '$', (int64_t)text.len);
        ferry_write(ctx, text);
        return ferry_write(ctx, FERRY_STR("\r\n"));
    }
    /* Copying a short string costs less than two more writes. */
    char room[RESP_HEAD_MOST + SHORT_STRING + 2], *body = room + RESP_HEAD_MOST;
    ferry_str head = resp_print_head(body, '$', (int64_t)text.len);
    char *end = mempcpy(body, text.ptr, text.len);
    *end++ = '\r';
    *end++ = '\n';
    return ferry_write(ctx, (ferry_str){head.ptr, (size_t)(end - head.ptr)});
}

int resp_error(ferry_ctx *ctx, const char *format, ...) {
    char line[ERROR_MOST] = "-";
    va_list args;
    va_start(args, format);
    vsnprintf(line + 1, sizeof line - 1, format, args);
    va_end(args);
    /* A client's word must not end the line, and so pass for another reply. */
    for (char *at = line; (at = strpbrk(at, "\r\n"));) *at = ' ';
    ferry_write(ctx, ferry_cstr(line));
    return ferry_write(ctx, FERRY_STR("\r\n"));
}
