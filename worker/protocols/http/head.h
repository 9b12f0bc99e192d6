/* Parses the head of a request, in one pass and strictly: whatever two parsers could read in two
 * ways is refused. */
#pragma once

#include <ferry.h>

/* Every string points into `bytes`. */
typedef struct request_head {
    ferry_str bytes;
    ferry_str method, target;
    ferry_str path, query; /* still encoded */
    ferry_str host;
    ferry_str fields; /* the lines, each with its CRLF */
    uint64_t content_length;
    bool old; /* HTTP/1.0 */
    bool chunked;
    bool keep_alive;
    bool expects_continue;
    bool escaped; /* the path has a "%" */
} request_head;

/* Why a request cannot be served. */
typedef struct refusal {
    int status;
    const char *cause;
} refusal;

typedef enum head_result { HEAD_WHOLE, HEAD_PARTIAL, HEAD_REFUSED } head_result;

/* `h` starts zeroed. A head that is not whole within `limit` bytes is refused. */
head_result head_parse(request_head *h, ferry_str in, size_t limit, refusal *why);

/* Whether the blank line may be there, given that it was not in the first `seen` bytes. */
bool head_may_be_whole(ferry_str in, size_t seen);

/* Points a whole head at a copy of its bytes. */
void head_relocate(request_head *h, const char *copy);
