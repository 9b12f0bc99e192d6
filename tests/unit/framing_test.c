/* The stock framings, at every split of their input and at their limits. */
#include "tests/unit/support.h"

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

static const struct {
    const char *framing;
    ferry_str input, output;
    const char *error;
} cases[] = {
    {"lines", BYTES("a\nbc\r\n\n\r\nd\re\nrest"), BYTES("[a][bc][][][d\re]"), ""},
    {"lines", BYTES("12345678\r\n"), BYTES("[12345678]"), ""},
    {"lines", BYTES("a\n123456789\nb\n"), BYTES("[a]"), "toobig"},
    {"lines", BYTES("1234567890"), BYTES(""), "toobig"},
    {"delimited", BYTES("a--b---==--=--"), BYTES("[a--b-][=]"), ""},
    {"delimited", BYTES("12345678--=123456789--="), BYTES("[12345678]"), "toobig"},
    {"fixed", BYTES("abcdefgh"), BYTES("[abc][def]"), ""},
    {"oversized", BYTES("a"), BYTES(""), "toobig"},
    {"big", BYTES("\0\2hi\0\0\0\10stuvwxyz\0"), BYTES("[hi][][stuvwxyz]"), ""},
    {"big", BYTES("\0\1z\0\11"), BYTES("[z]"), "toobig"},
    {"little", BYTES("T\2\0\0hiU\0\0\0"), BYTES("[T\2\0\0hi][U\0\0\0]"), ""},
    {"inclusive", BYTES("\3hi\1\0"), BYTES("[hi][]"), "protocol"},
    {"widest", BYTES("\0\0\0\0\0\0\0\1z\377\377\377\377\377\377\377\377"), BYTES("[z]"), "toobig"},
    {"stripped", BYTES("\3xyz\1x"), BYTES("[z]"), "protocol"},
};

static ferry_ctx *opened;

static int on_open(ferry_ctx *ctx) {
    opened = ctx;
    return 0;
}

static int on_error(ferry_ctx *ctx, int code, const char *cause) {
    trace("%s", ferry_error_name(code));
    return 0;
}

static void add_length(ferry_module *m, const char *name, ferry_length_field field) {
    ferry_framing_length(m, name, &field, sizeof field);
}

static int init(ferry_module *m) {
    ferry_framing_delimiter(m, "delimited", FERRY_STR("--="));
    ferry_framing_fixed(m, "fixed", 3);
    ferry_framing_fixed(m, "oversized", 9);
    add_length(m, "big", (ferry_length_field){.width = 2, .strip = 2});
    add_length(m, "little", (ferry_length_field){.offset = 1, .width = 3, .little_endian = true});
    add_length(m, "inclusive", (ferry_length_field){.width = 1, .adjustment = -1, .strip = 1});
    add_length(m, "widest", (ferry_length_field){.width = 8, .strip = 8});
    add_length(m, "stripped", (ferry_length_field){.width = 1, .strip = 3});
    add_length(m, "both",
               (ferry_length_field){.width = 1, .adjustment = -1, .strip = 1, .prepend = true});
    FERRY_HANDLER(m, "show", .open = on_open, .read = bracket_read, .error = on_error);
    return ferry_pipeline(m, "test", "show");
}

static ferry_client *connect_through(const char *framing) {
    ferry_client *client = ferry_client_connect("test");
    ck_assert_ptr_nonnull(ferry_add_before(opened, framing));
    return client;
}

/* The last round sends the input byte by byte. */
TEST_EACH(frames_do_not_depend_on_how_input_is_split, COUNT_OF(cases)) {
    START(init, "max_message=8");
    ferry_str input = cases[_i].input;
    for (size_t split = 0; split <= input.len; split++) {
        ferry_client *client = connect_through(cases[_i].framing);
        if (split < input.len) {
            ferry_client_send(client, (ferry_str){input.ptr, split});
            ferry_client_send(client, text_after(input, split));
        } else {
            for (size_t i = 0; i < input.len; i++)
                ferry_client_send(client, (ferry_str){input.ptr + i, 1});
        }
        ASSERT_BYTES(ferry_client_take(client), cases[_i].output);
        ASSERT_TRACE(cases[_i].error);
        ck_assert(ferry_client_sees_end(client) == (cases[_i].error[0] != 0));
    }
}

TEST(a_prepended_field_frames_each_write_that_fits_it) {
    START(init);
    ferry_client *client = connect_through("both");
    SEND(client, "\3hi");
    ASSERT_TAKES(client, "\2[\3hi\2]");
    ck_assert_int_eq(ferry_write(opened, repeated('x', 255)), FERRY_ETOOBIG);
    ck_assert_int_eq(ferry_write(opened, repeated('x', 254)), 0);
    ferry_str frame = ferry_client_take(client);
    ck_assert(frame.len == 255 && frame.ptr[0] == '\377');
}

TEST(a_line_of_the_default_limit_arrives_whole) {
    START(init);
    ferry_client *client = connect_through("lines");
    for (int i = 0; i < 256; i++) ferry_client_send(client, repeated('x', 65536));
    SEND(client, "\n");
    ck_assert_uint_eq(ferry_client_take(client).len, (16 << 20) + 2);
}

static int unsound_init(ferry_module *m) {
    ferry_length_field field = {.offset = 1, .width = 2, .prepend = true};
    return ferry_framing_length(m, "unsound", &field, sizeof field);
}

TEST(a_field_with_an_offset_cannot_be_prepended) {
    ck_assert_int_ne(ferry_harness_start(unsound_init, NULL), 0);
    ASSERT_HAS(ferry_harness_error(), "cannot be prepended");
}
