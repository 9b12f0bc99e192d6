/* Takes a request's body out of the stream, whether it states its length or comes in chunks. */
#pragma once

#include "worker/protocols/http/head.h"

/* These values travel in saved state. */
typedef enum body_step {
    BODY_DONE,
    BODY_DATA,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_DATA,
    BODY_CHUNK_END,
    BODY_TRAILER,
} body_step;

typedef struct body_reader {
    uint64_t left; /* of the body, of the chunk, or of the room for trailers */
    body_step step;
} body_reader;

static inline body_reader body_reader_for(const request_head *h) {
    body_step first = h->chunked ? BODY_CHUNK_SIZE : h->content_length ? BODY_DATA : BODY_DONE;
    return (body_reader){h->content_length, first};
}

/* Takes one step. Returns the bytes used, 0 to wait for more, or -1 with `why` set. `piece` is the
 * part of them that belongs to the body. A line that is not whole is left unused, and `seen` says
 * how much of it was there the last time. Trailers are checked and dropped. */
ptrdiff_t body_read(body_reader *r, ferry_str in, size_t seen, size_t trailer_limit,
                    ferry_str *piece, refusal *why);
