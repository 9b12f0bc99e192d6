/* The scanner and the cursor, against each other and against msgpack-c. */
#include "shared/codec/reader.h"
#include "shared/codec/scan.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>
#include <msgpack.h>
#include <sys/param.h>

enum { LIBRARY_DEEPEST = 31 };

static size_t value_compare(ferry_in *in, const msgpack_object *o);

static size_t container_compare(ferry_in *in, const msgpack_object *o) {
    bool is_map = o->type == MSGPACK_OBJECT_MAP;
    uint32_t count = is_map ? ferry_get_map(in) : ferry_get_array(in);
    MUST(count == (is_map ? o->via.map.size : o->via.array.size));
    size_t deepest = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t key = is_map ? value_compare(in, &o->via.map.ptr[i].key) : 0;
        size_t value = value_compare(in, is_map ? &o->via.map.ptr[i].val : &o->via.array.ptr[i]);
        deepest = MAX(deepest, MAX(key, value));
    }
    return deepest + 1;
}

/* Reads the value that the library has read, and returns its depth. */
static size_t value_compare(ferry_in *in, const msgpack_object *o) {
    ferry_in narrow = *in;
    int8_t type;
    switch (o->type) {
    case MSGPACK_OBJECT_NIL:
        ferry_get_nil(in);
        return 0;
    case MSGPACK_OBJECT_BOOLEAN:
        MUST(ferry_get_bool(in) == o->via.boolean);
        return 0;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        MUST(ferry_get_u64(in) == o->via.u64);
        MUST(ferry_get_u32(&narrow) == (o->via.u64 <= UINT32_MAX ? o->via.u64 : 0));
        return 0;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        MUST(ferry_get_i64(in) == o->via.i64);
        MUST(ferry_get_i32(&narrow) == (o->via.i64 >= INT32_MIN ? o->via.i64 : 0));
        return 0;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        MUST(ferry_get_double(in) == o->via.f64 || isnan(o->via.f64));
        return 0;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        fuzz_expect_same((ferry_str){o->via.str.ptr, o->via.str.size}, ferry_get_str(in));
        return 0;
    case MSGPACK_OBJECT_EXT:
        fuzz_expect_same((ferry_str){o->via.ext.ptr, o->via.ext.size}, ferry_get_ext(in, &type));
        MUST(type == o->via.ext.type);
        return 0;
    default:
        return container_compare(in, o);
    }
}

/* The library allocates by the counts that it reads, so it gets only values that are whole. */
static void library_compare(ferry_str value) {
    const uint8_t *bytes = (const uint8_t *)value.ptr;
    if (scan_depth(bytes, value.len) > LIBRARY_DEEPEST) return;
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t used = 0;
    MUST(msgpack_unpack_next(&unpacked, value.ptr, value.len, &used) == MSGPACK_UNPACK_SUCCESS);
    ferry_in in = reader_over(value);
    size_t depth = value_compare(&in, &unpacked.data);
    MUST(used == value.len && ferry_end(&in) == 0);
    MUST(scan_depth(bytes, value.len) == depth);
    msgpack_unpacked_destroy(&unpacked);
}

/* Each returns the length of the first value, or 0 if there is no whole one. */
static size_t length_by_cursor(ferry_str input) {
    ferry_in in = reader_over(input);
    for (uint64_t owed = 1; owed && !in.error; owed--) {
        ferry_kind kind = ferry_peek(&in);
        if (kind == FERRY_ARRAY)
            owed += ferry_get_array(&in);
        else if (kind == FERRY_MAP)
            owed += 2 * (uint64_t)ferry_get_map(&in);
        else if (kind == FERRY_EXT)
            ferry_get_ext(&in, &(int8_t){0});
        else if (kind == FERRY_STRING || kind == FERRY_BINARY)
            ferry_get_str(&in);
        else if (kind == FERRY_NIL)
            ferry_get_nil(&in);
        else if (kind == FERRY_BOOL)
            ferry_get_bool(&in);
        else
            ferry_get_double(&in);
    }
    return in.error ? 0 : input.len - reader_rest(&in).len;
}

static size_t length_by_trickle(ferry_str input) {
    scan s = {.owed = 1};
    int code = SCAN_MORE;
    for (size_t length = 0; length <= input.len && code == SCAN_MORE; length++)
        code = scan_continue(&s, (const uint8_t *)input.ptr, length, input.len);
    return code ? 0 : s.offset;
}

void fuzz_msgpack(ferry_str input) {
    while (input.len) {
        ferry_str value = ferry_get_packed(ferry_unpack(input));
        MUST(value.len == length_by_cursor(input) && value.len == length_by_trickle(input));
        if (!value.len) return;
        library_compare(value);
        input = text_after(input, value.len);
    }
}
