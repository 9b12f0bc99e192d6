/* The handler "resp". A request is an array of strings, "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", or an
 * inline line of words, "GET k\r\n". Its words point into the input, so nothing is copied. */
#include "resp.h"

#include <string.h>

enum { WORDS_MOST = 16384, LINE_MOST = 64 * 1024, LENGTH_DIGITS_MOST = 10 };
enum { AHEAD_REQUESTS = 16, AHEAD_WORDS = 5 };

const char resp_request_type[] = "resp-request";

/* One request is handled at a time, so all connections share these. */
static ferry_str words[WORDS_MOST];
static char unquoted[LINE_MOST];

/* How far an array that is arriving in pieces has been checked, so that each piece costs only its
 * own length. It is scratch state: after a reload, the check starts over. */
typedef struct progress {
    uint32_t offset, words_left;
    uint32_t foreseen; /* requests to come that have been glanced at */
} progress;

/* The failure has the host count the refusal, and close the connection after this reply. */
static int refuse(ferry_ctx *ctx, int code, const char *cause) {
    resp_error(ctx, "ERR Protocol error: %s", cause);
    return code;
}

/* Reads a line such as "$5\r\n". Like a decoder, it returns the bytes used, 0 or a failure. */
static inline ptrdiff_t length_read(const char *line, const char *end, size_t *length) {
    const char *digits = line + 1, *at = digits;
    size_t value = 0;
    for (; at < end && *at >= '0' && *at <= '9'; at++) {
        if (at - digits == LENGTH_DIGITS_MOST) return FERRY_EPROTOCOL;
        value = value * 10 + (size_t)(*at - '0');
    }
    if (end - at < 2) return 0;
    *length = value;
    return at > digits && at[0] == '\r' && at[1] == '\n' ? at + 2 - line : FERRY_EPROTOCOL;
}

/* Reads the string at `offset`, as a decoder does. */
static inline ptrdiff_t word_read(ferry_ctx *ctx, ferry_str in, size_t offset, size_t longest,
                                  ferry_str *word) {
    const char *at = in.ptr + offset, *end = in.ptr + in.len;
    if (at == end) return 0;
    if (*at != '$') {
        resp_error(ctx, "ERR Protocol error: expected '$', got '%c'", *at);
        return FERRY_EPROTOCOL;
    }
    size_t length;
    ptrdiff_t head = length_read(at, end, &length);
    if (head <= 0) return head ? refuse(ctx, FERRY_EPROTOCOL, "invalid bulk length") : 0;
    if (length > longest || offset + length > longest + LINE_MOST)
        return refuse(ctx, FERRY_ETOOBIG, "invalid bulk length");

    at += head;
    if ((size_t)(end - at) < length + 2) return 0;
    if (memcmp(at + length, "\r\n", 2))
        return refuse(ctx, FERRY_EPROTOCOL, "expected CRLF after a bulk string");
    *word = (ferry_str){at, length};
    return head + (ptrdiff_t)length + 2;
}

/* Goes on from `p` to the array's end, and counts the words that it reads on the way. */
static inline ptrdiff_t array_read(ferry_ctx *ctx, ferry_str in, progress *p, size_t *count) {
    size_t offset = p->offset, left = p->words_left, longest = ferry_max_message(ctx);
    if (!offset) {
        ptrdiff_t head = length_read(in.ptr, in.ptr + in.len, &left);
        if (!head) return 0;
        if (head < 0 || left > WORDS_MOST)
            return refuse(ctx, head < 0 ? FERRY_EPROTOCOL : FERRY_ETOOBIG,
                          "invalid multibulk length");
        offset = (size_t)head;
    }
    for (size_t i = 0; i < left; i++) {
        ptrdiff_t used = word_read(ctx, in, offset, longest, &words[i]);
        if (used <= 0) {
            p->offset = (uint32_t)offset;
            p->words_left = (uint32_t)(left - i);
            return used;
        }
        offset += (size_t)used;
    }
    p->offset = 0;
    *count = left;
    return (ptrdiff_t)offset;
}

/* Steps over a short array without checking it. Returns NULL if it is anything else. */
static const char *array_glance(const char *at, const char *end, ferry_str *key) {
    size_t count, length;
    ptrdiff_t head = at < end ? length_read(at, end, &count) : 0;
    if (head <= 0 || count < 2 || count > AHEAD_WORDS) return NULL;
    at += head;
    for (size_t i = 0; i < count; i++) {
        head = at < end ? length_read(at, end, &length) : 0;
        if (head <= 0 || (size_t)(end - at - head) < length + 2) return NULL;
        if (i == 1) *key = (ferry_str){at + head, length};
        at += (size_t)head + length + 2;
    }
    return at;
}

/* In a large table, most of a command's time is spent waiting for memory. The second word is
 * nearly always a key, so pipelined requests can do their waiting together. */
static uint32_t requests_foresee(ferry_str in) {
    ferry_str keys[AHEAD_REQUESTS];
    uint32_t count = 0;
    const char *at = in.ptr, *end = in.ptr + in.len;
    while (count < AHEAD_REQUESTS && (at = array_glance(at, end, &keys[count]))) count++;
    if (count > 1) ferry_table_prefetch(keys, count);
    return count;
}

static ptrdiff_t array_decode(ferry_ctx *ctx, ferry_str in, size_t *count) {
    progress *p = ferry_state(ctx);
    if (!p->foreseen) p->foreseen = requests_foresee(in);
    if (p->foreseen) p->foreseen--;

    ptrdiff_t used;
    bool resumed;
    do { /* an array that came in pieces is read once more, for its earlier words */
        resumed = p->offset;
        used = array_read(ctx, in, p, count);
    } while (used > 0 && resumed);
    return used;
}

static ptrdiff_t inline_decode(ferry_ctx *ctx, ferry_str in, size_t *count) {
    size_t seen = ferry_decode_seen(ctx), reach = in.len < LINE_MOST ? in.len : LINE_MOST;
    const char *newline = memchr(in.ptr + seen, '\n', reach - seen);
    if (!newline && reach < LINE_MOST) return 0;

    ptrdiff_t found = FERRY_ETOOBIG;
    if (newline) {
        ferry_str line = {in.ptr, (size_t)(newline - in.ptr)};
        found = resp_split(line, unquoted, words, WORDS_MOST);
    }
    if (found == FERRY_ETOOBIG) return refuse(ctx, FERRY_ETOOBIG, "too big inline request");
    if (found < 0) return refuse(ctx, FERRY_EPROTOCOL, "unbalanced quotes in request");
    *count = (size_t)found;
    return newline + 1 - in.ptr;
}

static ptrdiff_t request_decode(ferry_ctx *ctx, ferry_str in) {
    resp_request request = {words, 0};
    ptrdiff_t used = in.ptr[0] == '*' ? array_decode(ctx, in, &request.count)
                                      : inline_decode(ctx, in, &request.count);
    if (request.count) ferry_fire_object(ctx, resp_request_type, &request);
    return used;
}

int resp_register(ferry_module *m) {
    return FERRY_HANDLER(m, "resp", .decode = request_decode,
                         .state = {.size = sizeof(progress), .flags = FERRY_STATE_SCRATCH});
}
