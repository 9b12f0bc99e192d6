/* Writes MessagePack-RPC responses. Each quotes its request's id in the very bytes that came. */
#pragma once

#include "shared/codec/writer.h"

enum { REPLY_LONGEST_ID = 9 };

/* Everything before the result of a success. Leaves the writer ready to count the result. */
static inline void reply_begin(ferry_out *out, ferry_str id) {
    char *at = buffer_reserve(&out->bytes, 3 + REPLY_LONGEST_ID);
    writer_restart(out);
    if (UNLIKELY(!at)) {
        out->error = FERRY_ENOMEM;
        return;
    }
    buffer_commit(&out->bytes, 3 + id.len);
    memcpy(at, "\x94\x01", 2); /* NOLINT(bugprone-not-null-terminated-result) */
    if (id.len == 3)
        memcpy(at + 2, id.ptr, 3);
    else
        for (size_t i = 0; i < id.len; i++) at[2 + i] = id.ptr[i];
    at[2 + id.len] = (char)0xc0;
}

/* A whole response, whose error is one string: "code: cause". */
void reply_put_failure(ferry_out *out, ferry_str id, int code, ferry_str cause);
