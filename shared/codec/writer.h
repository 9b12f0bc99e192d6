/* The msgpack writer behind ferry_out. An all-zero writer is empty. */
#pragma once

#include "shared/base/buffer.h"

struct ferry_out {
    buffer bytes;
    uint64_t owed;   /* values that open containers still lack */
    uint32_t values; /* begun at the top level */
    int error;
    bool plain; /* it holds bytes from ferry_append, which need not be msgpack */
    char *(*grow)(buffer *bytes, size_t room); /* optional: in place of buffer_grow */
};

static inline int writer_fail(ferry_out *out, int code) {
    if (!out->error) out->error = code;
    return out->error;
}

/* Forgets the count and the error, and keeps the bytes. */
static inline void writer_restart(ferry_out *out) {
    out->owed = out->values = 0;
    out->error = 0;
    out->plain = false;
}

static inline void writer_free(ferry_out *out) {
    buffer_free(&out->bytes);
    writer_restart(out);
}

/* 0 if the writer, which may be NULL, holds whole values and no more than `most` of them. */
static inline int writer_check(const ferry_out *out, uint32_t most) {
    if (!out) return 0;
    if (UNLIKELY(out->error)) return out->error;
    return UNLIKELY(out->owed || out->plain || out->values > most) ? FERRY_EINVAL : 0;
}

/* Appends `count` whole values that are already packed. */
int writer_put_packed(ferry_out *out, ferry_str packed, uint32_t count);

static inline int writer_put_string(ferry_out *out, const char *text) {
    return ferry_put_str(out, ferry_cstr(text));
}
