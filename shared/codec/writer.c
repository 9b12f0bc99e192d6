/* The msgpack writer. msgpack-c packs each head, inlined, straight into reserved room. */
#include "shared/codec/writer.h"

#include "shared/base/text.h"
#include "shared/codec/reader.h"

#include <msgpack.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_HEAD = 9, USUAL_TEXT = 112 };

static inline int head_store(void *data, const char *bytes, size_t length) {
    buffer *b = data;
    uint32_t tail = b->tail;
    b->tail = tail + (uint32_t)length;
    memcpy(b->data + tail, bytes, length);
    return 0;
}

static inline void writer_count(ferry_out *out) {
    if (out->owed)
        out->owed--;
    else
        out->values++;
}

static inline bool writer_has_room(const ferry_out *out, size_t body) {
    return LIKELY(!out->error && body <= INT32_MAX &&
                  LONGEST_HEAD + body < out->bytes.capacity - out->bytes.tail);
}

static __attribute__((noinline)) bool writer_make_room(ferry_out *out, size_t body) {
    if (!out->error && body > INT32_MAX) out->error = FERRY_ETOOBIG;
    if (!out->error && !(out->grow ? out->grow : buffer_grow)(&out->bytes, LONGEST_HEAD + body))
        out->error = FERRY_ENOMEM;
    return !out->error;
}

/* Makes room for a head and `body` more bytes. */
static inline bool writer_reserve(ferry_out *out, size_t body) {
    return writer_has_room(out, body) || writer_make_room(out, body);
}

/* The same, and counts one value. */
static inline bool writer_begin(ferry_out *out, size_t body) {
    if (!writer_reserve(out, body)) return false;
    writer_count(out);
    return true;
}

static inline int writer_put_body(ferry_out *out, ferry_str body) {
    char *at = out->bytes.data + out->bytes.tail;
    buffer_commit(&out->bytes, body.len);
    text_put(at, body);
    return 0;
}

#define PACKER(out) (&(msgpack_packer){&(out)->bytes, head_store})
#define INLINED __attribute__((flatten))

INLINED int ferry_put_nil(ferry_out *out) {
    return writer_begin(out, 0) ? msgpack_pack_nil(PACKER(out)) : out->error;
}

INLINED int ferry_put_bool(ferry_out *out, bool value) {
    if (!writer_begin(out, 0)) return out->error;
    return value ? msgpack_pack_true(PACKER(out)) : msgpack_pack_false(PACKER(out));
}

static __attribute__((noinline, flatten)) int writer_put_int_anyhow(ferry_out *out, int64_t value) {
    return writer_begin(out, 0) ? msgpack_pack_int64(PACKER(out), value) : out->error;
}

/* Integers are the commonest values, and with room at hand they need no stack frame. */
INLINED int ferry_put_int(ferry_out *out, int64_t value) {
    if (!writer_has_room(out, 0)) return writer_put_int_anyhow(out, value);
    writer_count(out);
    return msgpack_pack_int64(PACKER(out), value);
}

INLINED int ferry_put_uint(ferry_out *out, uint64_t value) {
    return writer_begin(out, 0) ? msgpack_pack_uint64(PACKER(out), value) : out->error;
}

INLINED int ferry_put_double(ferry_out *out, double value) {
    return writer_begin(out, 0) ? msgpack_pack_double(PACKER(out), value) : out->error;
}

INLINED int ferry_put_str(ferry_out *out, ferry_str text) {
    if (!writer_begin(out, text.len)) return out->error;
    msgpack_pack_str(PACKER(out), text.len);
    return writer_put_body(out, text);
}

INLINED int ferry_put_bin(ferry_out *out, ferry_str bytes) {
    if (!writer_begin(out, bytes.len)) return out->error;
    msgpack_pack_bin(PACKER(out), bytes.len);
    return writer_put_body(out, bytes);
}

INLINED int ferry_put_ext(ferry_out *out, int8_t type, ferry_str bytes) {
    if (!writer_begin(out, bytes.len)) return out->error;
    msgpack_pack_ext(PACKER(out), bytes.len, type);
    return writer_put_body(out, bytes);
}

INLINED int ferry_put_array(ferry_out *out, uint32_t count) {
    if (!writer_begin(out, 0)) return out->error;
    out->owed += count;
    return msgpack_pack_array(PACKER(out), count);
}

INLINED int ferry_put_map(ferry_out *out, uint32_t count) {
    if (!writer_begin(out, 0)) return out->error;
    out->owed += (uint64_t)count * 2;
    return msgpack_pack_map(PACKER(out), count);
}

int writer_put_packed(ferry_out *out, ferry_str packed, uint32_t count) {
    if (packed.len ? !writer_reserve(out, packed.len) : out->error) return out->error;
    uint32_t nested = out->owed < count ? (uint32_t)out->owed : count;
    out->owed -= nested;
    out->values += count - nested;
    return packed.len ? writer_put_body(out, packed) : 0;
}

INLINED int ferry_copy(ferry_out *out, ferry_in *in) {
    ferry_str packed = ferry_get_packed(in);
    return in->error ? writer_fail(out, in->error) : writer_put_packed(out, packed, 1);
}

int ferry_append(ferry_out *out, ferry_str bytes) {
    out->plain = true;
    return writer_put_packed(out, bytes, 0);
}

int ferry_appendf(ferry_out *out, const char *format, ...) {
    out->plain = true;
    for (size_t room = USUAL_TEXT; writer_reserve(out, room);) {
        char *at = out->bytes.data + out->bytes.tail;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(at, room, format, args);
        va_end(args);
        if (length < 0) return writer_fail(out, FERRY_EINVAL);
        if ((size_t)length < room) {
            buffer_commit(&out->bytes, (size_t)length);
            break;
        }
        room = (size_t)length + 1;
    }
    return out->error;
}

ferry_str ferry_out_bytes(const ferry_out *out) {
    return out ? buffer_bytes(&out->bytes) : FERRY_STR("");
}

static pthread_key_t scratch_key;

static void scratch_free(void *out) {
    writer_free(out);
}

__attribute__((constructor)) static void scratch_prepare(void) {
    MUST(pthread_key_create(&scratch_key, scratch_free) == 0);
}

ferry_out *ferry_pack(void) {
    static _Thread_local ferry_out scratch;
    if (UNLIKELY(!scratch.bytes.data)) pthread_setspecific(scratch_key, &scratch);
    if (UNLIKELY(scratch.bytes.capacity > 65536)) buffer_free(&scratch.bytes);
    buffer_truncate(&scratch.bytes, 0);
    writer_restart(&scratch);
    return &scratch;
}
