/* Writes MessagePack-RPC responses. Each quotes its request's id in the very bytes that came. */
#pragma once

#include "shared/codec/writer.h"

enum { REPLY_LONGEST_ID = 9, REPLY_LONGEST_FRONT = 3 + REPLY_LONGEST_ID };

/* Everything before the result of a success. Returns where the result goes. */
static inline char *reply_put_front(char *at, ferry_str id) {
    at[0] = (char)0x94;
    at[1] = 1;
    if (id.len == 3) {
        memcpy(at + 2, id.ptr, 3);
    } else if (id.len == 5) {
        memcpy(at + 2, id.ptr, 5);
    } else if (id.len) {
        at[2] = id.ptr[0];
        if (id.len > 1) memcpy(at + 3, id.ptr + 1, id.len - 1);
    }
    at[2 + id.len] = (char)0xc0;
    return at + 3 + id.len;
}

/* The same in a writer, which it leaves ready to count the result. */
static inline void reply_begin(ferry_out *out, ferry_str id) {
    char *at = buffer_reserve(&out->bytes, REPLY_LONGEST_FRONT);
    writer_restart(out);
    if (UNLIKELY(!at)) {
        out->error = FERRY_ENOMEM;
        return;
    }
    buffer_commit(&out->bytes, 3 + id.len);
    reply_put_front(at, id);
}

/* A whole response, whose error is one string: "code: cause". */
void reply_put_failure(ferry_out *out, ferry_str id, int code, ferry_str cause);
