/* The reader, the scanner and the writer, against msgpack-c's own packer and unpacker. */
#include "shared/codec/reader.h"
#include "shared/codec/scan.h"
#include "shared/codec/writer.h"
#include "tests/unit/support.h"

#include <msgpack.h>
#include <sys/param.h>

static ferry_str random_text(void) {
    return repeated((char)random_bits(),
                    random_below(50) ? random_scaled(9) : 65534 + random_below(4));
}

static void write_scalar(ferry_out *ours, msgpack_packer *theirs) {
    uint64_t bits = random_scaled(64);
    ferry_str text = random_text();
    switch (random_below(8)) {
    case 0:
        ferry_put_nil(ours), msgpack_pack_nil(theirs);
        break;
    case 1:
        ferry_put_bool(ours, bits & 1), (bits & 1 ? msgpack_pack_true : msgpack_pack_false)(theirs);
        break;
    case 2:
        ferry_put_uint(ours, bits), msgpack_pack_uint64(theirs, bits);
        break;
    case 3:
        ferry_put_int(ours, (int64_t)~bits), msgpack_pack_int64(theirs, (int64_t)~bits);
        break;
    case 4:
        ferry_put_double(ours, (double)bits / 7), msgpack_pack_double(theirs, (double)bits / 7);
        break;
    case 5:
        ferry_put_str(ours, text), msgpack_pack_str_with_body(theirs, text.ptr, text.len);
        break;
    case 6:
        ferry_put_bin(ours, text), msgpack_pack_bin_with_body(theirs, text.ptr, text.len);
        break;
    default:
        ferry_put_ext(ours, (int8_t)bits, text);
        msgpack_pack_ext_with_body(theirs, text.ptr, text.len, (int8_t)bits);
    }
}

/* Writes one random value with both, and returns how deep it nests. */
static size_t write_value(ferry_out *ours, msgpack_packer *theirs, int room) {
    if (!room || random_below(2)) {
        write_scalar(ours, theirs);
        return 0;
    }
    uint32_t count = (uint32_t)random_below(room == 1 ? 20 : 4), pairs = random_bits() & 1;
    (pairs ? ferry_put_map : ferry_put_array)(ours, count);
    (pairs ? msgpack_pack_map : msgpack_pack_array)(theirs, count);
    size_t deepest = 0;
    for (uint32_t i = 0; i < count << pairs; i++) {
        REQUIRE(writer_check(ours, 1) == FERRY_EINVAL);
        size_t depth = write_value(ours, theirs, room - 1);
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

static bool reads_as(ferry_in *in, const msgpack_object *o);

static bool container_reads_as(ferry_in *in, const msgpack_object *o) {
    bool is_map = o->type == MSGPACK_OBJECT_MAP;
    uint32_t count = is_map ? o->via.map.size : o->via.array.size;
    bool same = (is_map ? ferry_get_map(in) : ferry_get_array(in)) == count;
    for (uint32_t i = 0; i < count && same; i++)
        same = is_map ? reads_as(in, &o->via.map.ptr[i].key) && reads_as(in, &o->via.map.ptr[i].val)
                      : reads_as(in, &o->via.array.ptr[i]);
    return same;
}

static bool reads_as(ferry_in *in, const msgpack_object *o) {
    int8_t type;
    switch (o->type) {
    case MSGPACK_OBJECT_NIL:
        return ferry_get_nil(in), !in->error;
    case MSGPACK_OBJECT_BOOLEAN:
        return ferry_get_bool(in) == o->via.boolean;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return ferry_get_u64(in) == o->via.u64;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return ferry_get_i64(in) == o->via.i64;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return ferry_get_double(in) == o->via.f64 || __builtin_isnan(o->via.f64);
    case MSGPACK_OBJECT_STR:
        return ferry_peek(in) == FERRY_STRING &&
               text_equal(ferry_get_str(in), (ferry_str){o->via.str.ptr, o->via.str.size});
    case MSGPACK_OBJECT_BIN:
        return ferry_peek(in) == FERRY_BINARY &&
               text_equal(ferry_get_str(in), (ferry_str){o->via.bin.ptr, o->via.bin.size});
    case MSGPACK_OBJECT_EXT:
        return text_equal(ferry_get_ext(in, &type), (ferry_str){o->via.ext.ptr, o->via.ext.size}) &&
               type == o->via.ext.type;
    default:
        return container_reads_as(in, o);
    }
}

static void require_same_reading(ferry_str bytes) {
    char *exact = memcpy(must_alloc(bytes.len), bytes.ptr, bytes.len); /* an overrun shows */
    bytes.ptr = exact;
    msgpack_unpacked theirs;
    msgpack_unpacked_init(&theirs);
    size_t used = 0;
    bool whole = msgpack_unpack_next(&theirs, exact, bytes.len, &used) == MSGPACK_UNPACK_SUCCESS;
    REQUIRE(ferry_get_packed(ferry_unpack(bytes)).len == (whole ? used : 0));
    ferry_in in = reader_over((ferry_str){exact, used});
    REQUIRE(!whole || (reads_as(&in, &theirs.data) && !ferry_end(&in)));
    msgpack_unpacked_destroy(&theirs);
    free(exact);
}

static void require_scan_in_pieces(ferry_str bytes, size_t depth) {
    const uint8_t *start = (const uint8_t *)bytes.ptr;
    scan s = {.owed = 1};
    for (size_t length = 0; length < bytes.len; length += random_scaled(length < 300 ? 2 : 12))
        REQUIRE(scan_continue(&s, start, length, bytes.len) == SCAN_MORE);
    REQUIRE(scan_continue(&s, start, bytes.len, bytes.len) == 0 && s.offset == bytes.len);
    size_t half = bytes.len / 2;
    REQUIRE(bytes.len <= half + scan_allowance(half) ||
            scan_continue(&(scan){.owed = 1}, start, bytes.len, half) == FERRY_ETOOBIG);
    REQUIRE(scan_depth(start, bytes.len) == depth && !scan_is_deeper(&s, start, depth));
    REQUIRE(!depth || scan_is_deeper(&s, start, depth - 1));
}

TEST_EACH(random_values_are_written_and_read_alike, 4) {
    random_seed(_i);
    for (int round = 0; round < 500; round++) {
        ferry_out *ours = ferry_pack();
        msgpack_sbuffer theirs = {0};
        size_t depth = write_value(ours, &(msgpack_packer){&theirs, msgpack_sbuffer_write}, 6);
        ferry_str bytes = {theirs.data, theirs.size};
        REQUIRE(!writer_check(ours, 1) && text_equal(ferry_out_bytes(ours), bytes));
        require_same_reading(bytes);
        require_same_reading((ferry_str){bytes.ptr, random_below(bytes.len)});
        require_scan_in_pieces(bytes, depth);
        msgpack_sbuffer_destroy(&theirs);
    }
}

/* Containers with 32-bit counts are left out: the oracle would allocate what they declare. */
TEST_EACH(random_bytes_are_judged_alike, 4) {
    random_seed(_i);
    for (int round = 0; round < 10000; round++) {
        uint8_t bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++) {
            bytes[i] = (uint8_t)(random_below(2) ? random_below(3) : 0x80 + random_below(0x68));
            if (bytes[i] == 0xdd || bytes[i] == 0xdf) bytes[i] = 0;
        }
        require_same_reading((ferry_str){(char *)bytes, random_below(sizeof bytes)});
    }
}

TEST(an_integer_is_read_only_by_types_that_hold_it) {
    for (int shift = 0; shift < 63; shift++) {
        int64_t edge = (int64_t)1 << shift, values[] = {edge - 1, edge, -edge, -edge - 1};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            int64_t v = values[i];
            ferry_str packed = ferry_out_bytes(packed_int(v));
            REQUIRE(ferry_get_i32(ferry_unpack(packed)) == (v == (int32_t)v ? v : 0));
            REQUIRE(ferry_get_u32(ferry_unpack(packed)) == (v == (uint32_t)v ? v : 0));
            REQUIRE(ferry_get_u64(ferry_unpack(packed)) == (uint64_t)MAX(v, 0));
            REQUIRE(ferry_get_double(ferry_unpack(packed)) == (double)v);
        }
    }
    ck_assert_int_eq(ferry_get_i64(ferry_unpack(FERRY_STR("\xcf\x80\0\0\0\0\0\0\0"))), 0);
}

TEST(the_first_error_sticks) {
    ferry_in *in = ferry_unpack(FERRY_STR("\xc3\5"));
    ck_assert(!ferry_get_i32(in) && !ferry_get_bool(in) && ferry_peek(in) == FERRY_END);
    ferry_out *out = ferry_pack();
    ck_assert_int_eq(ferry_copy(out, in), FERRY_EARGS);
    ck_assert_int_eq(ferry_put_nil(out), FERRY_EARGS);
    ck_assert_uint_eq(ferry_out_bytes(out).len, 0);
}

TEST(a_count_beyond_the_bytes_left_is_refused) {
    ck_assert_uint_eq(ferry_get_array(ferry_unpack(FERRY_STR("\xdd\xff\xff\xff\xff"))), 0);
    ck_assert_uint_eq(ferry_get_map(ferry_unpack(FERRY_STR("\x82\1\2\3"))), 0);
}

TEST(formatted_text_of_any_length_is_appended_whole) {
    ferry_out *out = ferry_pack();
    for (int width = 1; width < 300; width++) {
        size_t before = ferry_out_bytes(out).len;
        ck_assert_int_eq(ferry_appendf(out, "%*d", width, 7), 0);
        ferry_str all = ferry_out_bytes(out);
        ck_assert(all.len == before + width && all.ptr[all.len - 1] == '7');
    }
}

/* Parentheses keep a name from being taken for its macro. */
#define REQUIRE_SAME(read, equal)                                                                  \
    do {                                                                                           \
        ferry_in inlined = in, called = in;                                                        \
        __auto_type a = read(&inlined);                                                            \
        __auto_type b = (read)(&called);                                                           \
        REQUIRE((equal) && inlined.at == called.at && inlined.error == called.error);              \
    } while (0)

static void require_inline_reads_agree(ferry_in in) {
    REQUIRE_SAME(ferry_peek, a == b);
    REQUIRE_SAME(ferry_get_bool, a == b);
    REQUIRE_SAME(ferry_get_i32, a == b);
    REQUIRE_SAME(ferry_get_i64, a == b);
    REQUIRE_SAME(ferry_get_u32, a == b);
    REQUIRE_SAME(ferry_get_u64, a == b);
    REQUIRE_SAME(ferry_get_double, a == b || (a != a && b != b));
    REQUIRE_SAME(ferry_get_str, text_equal(a, b));
    REQUIRE_SAME(ferry_get_array, a == b);
    REQUIRE_SAME(ferry_get_map, a == b);
    REQUIRE_SAME(ferry_end, a == b);
}

TEST(reading_in_place_equals_calling_the_server) {
    for (size_t length = 0; length < 300; length += length < 40 ? 1 : 43) {
        uint8_t *bytes = malloc(length + 1), *start = bytes + 1; /* it ends where its block does */
        for (size_t round = 0; round < 256 * 16; round++) {
            for (size_t i = 0; i < length; i++) start[i] = (uint8_t)(i ? random_scaled(8) : round);
            require_inline_reads_agree((ferry_in){start, start + length, 0});
        }
        require_inline_reads_agree((ferry_in){start + length, start + length, FERRY_ELOST});
        free(bytes);
    }
}
