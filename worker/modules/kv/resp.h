/* RESP, the Redis protocol: a handler that turns bytes into requests, and the replies to them. */
#pragma once

#include <ferry.h>

/* What the handler "resp" fires. The first word is the command's name. */
typedef struct resp_request {
    const ferry_str *words;
    size_t count;
} resp_request;

extern const char resp_request_type[];

int resp_register(ferry_module *m);

/* Splits a line as a person types it, with quotes and escapes, into at most `most` words, whose
 * bytes go to `room`. That is as long as the line. Returns the count, or a failure. */
ptrdiff_t resp_split(ferry_str line, char *room, ferry_str *words, size_t most);

/* Reads a number in its one plain form: no plus sign, no space, no leading zero. */
bool resp_parse_integer(ferry_str text, int64_t *number);

/* Prints a line such as "$5\r\n" so that it ends at `end`, after RESP_HEAD_MOST bytes of room. */
enum { RESP_HEAD_MOST = 23 };
ferry_str resp_print_head(char *end, char type, int64_t number);

/* Each writes one reply, or the head of an array of them. */
int resp_ok(ferry_ctx *ctx);
int resp_nil(ferry_ctx *ctx);
int resp_integer(ferry_ctx *ctx, int64_t number);
int resp_string(ferry_ctx *ctx, ferry_str text);
int resp_array(ferry_ctx *ctx, size_t count);
__attribute__((format(printf, 2, 3))) int resp_error(ferry_ctx *ctx, const char *format, ...);

/* For "%.*s" in an error, cut so that a client's word cannot fill it. */
#define RESP_QUOTE(word) (int)((word).len < 128 ? (word).len : 128), (word).ptr
