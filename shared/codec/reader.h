/* The bounded msgpack cursor behind ferry_in. */
#pragma once

#include "shared/base/buffer.h"

#include <ferry.h>

static inline ferry_in reader_over(ferry_str packed) {
    const uint8_t *at = (const uint8_t *)(packed.len ? packed.ptr : "");
    return (ferry_in){at, at + packed.len, 0};
}

/* The bytes not yet read. */
static inline ferry_str reader_rest(const ferry_in *in) {
    return (ferry_str){(const char *)in->at, (size_t)(in->end - in->at)};
}

static inline bool reader_more(const ferry_in *in) {
    return in->at != in->end;
}

static inline void reader_fail(ferry_in *in, int code) {
    if (!in->error) in->error = code;
    in->at = in->end;
}

/* Reads a string into memory that the caller frees. */
char *reader_copy_string(ferry_in *in);

/* Reads a string onto the end of a buffer. If memory is short, the reader fails. */
void reader_append_string(ferry_in *in, buffer *into);
