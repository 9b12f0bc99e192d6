/* The bounded msgpack cursor. It allocates nothing and trusts no length. */
#define FERRY_NO_INLINE
#include "shared/codec/reader.h"

#include "shared/codec/scan.h"

#include <string.h>

static const ferry_str nothing = {"", 0};

/* Steps over the head of a value of either kind, or fails and yields an all-zero token. Inlined, it
 * shrinks to the few forms that those kinds have. */
static inline __attribute__((always_inline)) token reader_expect(ferry_in *in, ferry_kind kind,
                                                                 ferry_kind other) {
    size_t left = (size_t)(in->end - in->at);
    token t = LIKELY(left) ? token_read(in->at, left) : (token){0};
    /* Counts are held to the bytes left too, so a caller may size an allocation by one. */
    if (UNLIKELY((t.kind != kind && t.kind != other) || !t.head ||
                 token_body(t) + token_children(t) > left - t.head)) {
        reader_fail(in, FERRY_EARGS);
        return (token){0};
    }
    in->at += t.head;
    return t;
}

static __attribute__((noinline)) uint64_t reader_wide_integer(ferry_in *in, int64_t lowest,
                                                              uint64_t highest) {
    token t = reader_expect(in, FERRY_INT, FERRY_INT);
    if (LIKELY(t.negative ? (int64_t)t.value >= lowest : t.value <= highest)) return t.value;
    reader_fail(in, FERRY_EARGS);
    return 0;
}

/* The short forms need no stack frame. */
static inline uint64_t reader_integer(ferry_in *in, int64_t lowest, uint64_t highest) {
    int32_t value = ferry_short_integer_(in);
    return LIKELY(value >= 0) ? (uint64_t)value : reader_wide_integer(in, lowest, highest);
}

static inline ferry_str reader_body(ferry_in *in, token t) {
    if (!t.head) return nothing;
    in->at += t.value;
    return (ferry_str){(const char *)in->at - t.value, t.value};
}

ferry_kind ferry_peek(const ferry_in *in) {
    return reader_more(in) ? ferry_kind_of_(*in->at) : FERRY_END;
}

void ferry_get_nil(ferry_in *in) {
    reader_expect(in, FERRY_NIL, FERRY_NIL);
}

bool ferry_get_bool(ferry_in *in) {
    return reader_expect(in, FERRY_BOOL, FERRY_BOOL).value;
}

int32_t ferry_get_i32(ferry_in *in) {
    return (int32_t)reader_integer(in, INT32_MIN, INT32_MAX);
}

int64_t ferry_get_i64(ferry_in *in) {
    return (int64_t)reader_integer(in, INT64_MIN, INT64_MAX);
}

uint32_t ferry_get_u32(ferry_in *in) {
    return (uint32_t)reader_integer(in, 0, UINT32_MAX);
}

uint64_t ferry_get_u64(ferry_in *in) {
    return reader_integer(in, 0, UINT64_MAX);
}

double ferry_get_double(ferry_in *in) {
    token t = reader_expect(in, FERRY_FLOAT, FERRY_INT);
    if (t.kind != FERRY_FLOAT) return t.negative ? (double)(int64_t)t.value : (double)t.value;
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)t.value};
    union {
        uint64_t bits;
        double number;
    } wide = {t.value};
    return t.head == 1 + sizeof narrow ? narrow.number : wide.number;
}

ferry_str ferry_get_str(ferry_in *in) {
    return reader_body(in, reader_expect(in, FERRY_STRING, FERRY_BINARY));
}

ferry_str ferry_get_ext(ferry_in *in, int8_t *type) {
    token t = reader_expect(in, FERRY_EXT, FERRY_EXT);
    *type = (int8_t)(t.head ? in->at[-1] : 0);
    return reader_body(in, t);
}

uint32_t ferry_get_array(ferry_in *in) {
    return (uint32_t)reader_expect(in, FERRY_ARRAY, FERRY_ARRAY).value;
}

uint32_t ferry_get_map(ferry_in *in) {
    return (uint32_t)reader_expect(in, FERRY_MAP, FERRY_MAP).value;
}

ferry_str ferry_get_packed(ferry_in *in) {
    ferry_str rest = reader_rest(in);
    scan one = {.owed = 1};
    if (scan_continue(&one, in->at, rest.len, rest.len)) {
        reader_fail(in, FERRY_EARGS);
        return nothing;
    }
    in->at += one.offset;
    return (ferry_str){rest.ptr, one.offset};
}

int ferry_in_error(const ferry_in *in) {
    return in->error;
}

int ferry_end(ferry_in *in) {
    if (UNLIKELY(reader_more(in))) reader_fail(in, FERRY_EARGS);
    return in->error;
}

ferry_in *ferry_unpack(ferry_str packed) {
    static _Thread_local ferry_in in;
    in = reader_over(packed);
    return &in;
}

char *reader_copy_string(ferry_in *in) {
    ferry_str text = ferry_get_str(in);
    return must_copy(text.ptr, text.len);
}

void reader_append_string(ferry_in *in, buffer *into) {
    ferry_str text = ferry_get_str(in);
    if (buffer_append(into, text.ptr, text.len)) reader_fail(in, FERRY_ENOMEM);
}
