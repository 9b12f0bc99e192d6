/* MessagePack-RPC on the wire: every type, the habits of real clients, order, and bad input. */
#include "tests/unit/support.h"

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }
#define ECHO_CALL "\x94\0\1\244echo\x91"
#define REPLY "\x94\1\1\xc0"

static ferry_client *client;
static ferry_future deferred[4];
static size_t deferred_count;

static int echo(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_args(call));
    return ferry_end(ferry_args(call));
}

static int note(ferry_call *call) {
    trace("note");
    return 0;
}

static int later(ferry_call *call) {
    deferred[deferred_count++] = ferry_defer(call);
    return 0;
}

static int push(ferry_call *call) {
    ferry_put_array(ferry_reply(call), 1);
    ferry_notify(ferry_call_ctx(call), "n", packed_int(5));
    return ferry_put_int(ferry_reply(call), 6);
}

static int botch(ferry_call *call) {
    int how = ferry_get_i32(ferry_args(call));
    ferry_put_array(ferry_reply(call), how == 0);
    if (how == 1) ferry_put_nil(ferry_reply(call));
    return how == 2 ? ferry_fail(call, FERRY_EBUSY, "caf\xc3\xa9 \xff") : how == 3;
}

static int count(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), ++*(int *)ferry_call_state(call, "count"));
}

static int quit(ferry_call *call) {
    ferry_close(ferry_call_ctx(call));
    return 0;
}

static int shut(ferry_call *call) {
    ferry_shutdown(ferry_call_ctx(call));
    return 0;
}

static int pack_and_write(ferry_ctx *ctx, ferry_msg *msg) {
    packed_int(99);
    return ferry_write_msg(ctx, msg);
}

static int init(ferry_module *m) {
    FERRY_HANDLER(m, "count", .state = {.size = sizeof(int), .flags = FERRY_STATE_SCRATCH});
    FERRY_HANDLER(m, "packer", .write = pack_and_write);
    ferry_pipeline(m, "packing", "packer rpc");
    ferry_method(m, "echo", echo, NULL);
    ferry_method(m, "note", note, NULL);
    ferry_method(m, "shut", shut, NULL);
    ferry_blocking_method(m, "task", note, NULL);
    ferry_method(m, "later", later, NULL);
    ferry_method(m, "push", push, NULL);
    ferry_method(m, "count", count, NULL);
    ferry_method(m, "quit", quit, NULL);
    return ferry_method(m, "botch", botch, NULL);
}

static void serve(void) {
    START(init, "max_message=1000", "max_depth=3", "max_calls=2");
    client = ferry_client_connect("rpc");
}

static void assert_failure(const char *start) {
    ferry_in *in = ferry_unpack(ferry_client_take(client));
    ck_assert(ferry_get_array(in) == 4 && ferry_get_u32(in) == 1 && ferry_get_u32(in) == 1);
    ck_assert_int_eq(ferry_peek(in), FERRY_STRING);
    ferry_str error = ferry_get_str(in);
    if (error.len > strlen(start)) error.len = strlen(start);
    ASSERT_BYTES(error, ferry_cstr(start));
    ferry_get_nil(in);
    ck_assert_int_eq(ferry_end(in), 0);
}

static const ferry_str values[] = {
    BYTES("\0"),
    BYTES("\x7f"),
    BYTES("\xe0"),
    BYTES("\xc0"),
    BYTES("\xc2"),
    BYTES("\xc3"),
    BYTES("\xcc\xff"),
    BYTES("\xcdxy"),
    BYTES("\xcewxyz"),
    BYTES("\xcfstuvwxyz"),
    BYTES("\xd0\x80"),
    BYTES("\xd1xy"),
    BYTES("\xd2wxyz"),
    BYTES("\xd3stuvwxyz"),
    BYTES("\xcawxyz"),
    BYTES("\xcbstuvwxyz"),
    BYTES("\xa0"),
    BYTES("\xa2\0\xff"),
    BYTES("\xd9\1x"),
    BYTES("\xda\0\1x"),
    BYTES("\xdb\0\0\0\1x"),
    BYTES("\xc4\1\xc1"),
    BYTES("\xc5\0\1x"),
    BYTES("\xc6\0\0\0\0"),
    BYTES("\xd4\1x"),
    BYTES("\xd5\1xy"),
    BYTES("\xd6\xffwxyz"),
    BYTES("\xd7\xffstuvwxyz"),
    BYTES("\xd8\1klmnopqrstuvwxyz"),
    BYTES("\xc7\0\1"),
    BYTES("\xc8\0\1\1x"),
    BYTES("\xc9\0\0\0\1\1x"),
    BYTES("\x90"),
    BYTES("\x92\x90\x81\1\x80"),
    BYTES("\xdc\0\1\1"),
    BYTES("\xdd\0\0\0\1\1"),
    BYTES("\xde\0\1\1\2"),
    BYTES("\xdf\0\0\0\1\1\2"),
};

TEST(every_type_comes_back_unchanged_at_every_split) {
    serve();
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char call[64] = ECHO_CALL, reply[64] = REPLY;
        size_t length = sizeof ECHO_CALL - 1 + values[i].len;
        memcpy(call + sizeof ECHO_CALL - 1, values[i].ptr, values[i].len);
        memcpy(reply + sizeof REPLY - 1, values[i].ptr, values[i].len);
        for (size_t split = 0; split < length; split++) {
            ferry_client_send(client, (ferry_str){call, split});
            REQUIRE(!ferry_client_take(client).len);
            ferry_client_send(client, (ferry_str){call + split, length - split});
            ASSERT_BYTES(ferry_client_take(client),
                         ((ferry_str){reply, sizeof REPLY - 1 + values[i].len}));
        }
    }
}

TEST(an_id_comes_back_as_it_came) {
    static const char *const calls[] = {"\xa4note\x90", "\xa1?\x90", "\xa4task\x90"};
    static const ferry_str ids[] = {
        BYTES("\0"),           BYTES("\x7f"),         BYTES("\xcc\x80"),
        BYTES("\xcd\1\0"),     BYTES("\xce\0\1\0\0"), BYTES("\xce\xff\xff\xff\xff"),
        BYTES("\xcfstuvwxyz"), BYTES("\xff"),         BYTES("\xd2\x80\0\0\0")};
    serve();
    for (size_t i = 0; i < COUNT_OF(calls) * COUNT_OF(ids); i++) {
        SEND(client, "\x94\0");
        ferry_client_send(client, ids[i / COUNT_OF(calls)]);
        ferry_client_send(client, ferry_cstr(calls[i % COUNT_OF(calls)]));
        ferry_in *in = ferry_unpack(ferry_client_take(client));
        ck_assert(ferry_get_array(in) == 4 && ferry_get_u32(in) == 1);
        ASSERT_BYTES(ferry_get_packed(in), ids[i / COUNT_OF(calls)]);
    }
}

TEST(the_habits_of_real_clients_are_tolerated) {
    serve();
    SEND(client, "\x93\2\xc4\5hello\x91\x80"); /* an unknown notification with a binary name */
    SEND(client, "\x94\1\0\xa3why\xc0");       /* a response to nothing */
    SEND(client, "\x93\2\xa4note\x90");
    SEND(client, "\x93\2\244echo\x90"); /* a notification that fails */
    ASSERT_TAKES(client, "");
    SEND(client, "\xdc\0\4\xd0\0\xcd\0\1\xc4\4note\xc0"); /* wide heads, and nil for no arguments */
    ASSERT_TAKES(client, "\x94\1\xcd\0\1\xc0\xc0");
    ASSERT_TRACE("note note");
}

static const struct {
    ferry_str call;
    const char *error;
} refusals[] = {
    {BYTES("\x94\0\1\xa2x\xff\x90"), "unknown: no method is named \"x?\""},
    {BYTES("\x94\0\1\244echo\x90"), "args: "},
    {BYTES("\x94\0\1\244echo\x92\1\2"), "args: "},
    {BYTES("\x94\0\1\245botch\x91\0"), "invalid: the reply is not one whole value"},
    {BYTES("\x94\0\1\245botch\x91\1"), "invalid: the reply is not one whole value"},
    {BYTES("\x94\0\1\245botch\x91\2"), "busy: caf\xc3\xa9 ?"},
    {BYTES("\x94\0\1\245botch\x91\3"), "failed: "},
    {BYTES(ECHO_CALL "\x91\x91\x91\x90"), "toobig: "},
};

TEST_EACH(a_failure_is_one_string_and_the_connection_goes_on, COUNT_OF(refusals)) {
    serve();
    ferry_client_send(client, refusals[_i].call);
    assert_failure(refusals[_i].error);
    SEND(client, ECHO_CALL "\x93\x91\x90\x90\x90");
    ASSERT_TAKES(client, REPLY "\x93\x91\x90\x90\x90");
}

static const struct {
    ferry_str input;
    const char *error; /* NULL if there is no id to answer */
} breakages[] = {
    {BYTES("GET / HTTP/1.1\r\n"), NULL},
    {BYTES("\x92\0\1"), NULL},
    {BYTES("\x94\3\1"), NULL},
    {BYTES("\x93\0\1"), NULL},
    {BYTES("\x94\0\xa1x"), NULL},
    {BYTES("\xdd\xff\xff\xff\xff"), NULL},
    {BYTES("\x94\0\1\5"), "protocol: "},
    {BYTES("\x94\0\1\xdb\xff\xff\xff\xff"), "protocol: "},
    {BYTES("\x94\0\1\244echo\5"), "protocol: "},
    {BYTES(ECHO_CALL "\xc1"), "protocol: "},
    {BYTES(ECHO_CALL "\xdd\xff\xff\xff\xff"), "toobig: "},
    {BYTES(ECHO_CALL "\xdf\xff\xff\xff\xff"), "toobig: "},
    {BYTES(ECHO_CALL "\xdb\0\0\3\xe9"), "toobig: "},
};

TEST_EACH(a_broken_stream_ends_at_once_and_harms_no_other, COUNT_OF(breakages)) {
    serve();
    ferry_client *other = ferry_client_connect("rpc");
    SEND(other, ECHO_CALL);
    ferry_client_send(client, breakages[_i].input);
    if (breakages[_i].error) assert_failure(breakages[_i].error);
    ASSERT_TAKES(client, "");
    ck_assert(ferry_client_sees_end(client));
    SEND(other, "\7");
    ASSERT_TAKES(other, REPLY "\7");
}

TEST(a_payload_of_exactly_the_limit_is_served) {
    serve();
    SEND(client, ECHO_CALL "\xdb\0\0\3\xe8");
    ferry_client_send(client, repeated('x', 1000));
    ck_assert_uint_eq(ferry_client_take(client).len, 4 + 5 + 1000);
}

TEST_EACH(a_notification_overtakes_no_earlier_reply, 2) {
    serve();
    if (_i) client = ferry_client_connect("packing");
    SEND(client, ECHO_CALL "\7\x94\0\2\xa4push\x90" ECHO_CALL "\10");
    ASSERT_TAKES(client, REPLY "\7\x93\2\xa1n\x91\5\x94\1\2\xc0\x91\6" REPLY "\10");
}

TEST(replies_come_out_of_order_and_max_calls_pauses_reading) {
    serve();
    SEND(client, "\x94\0\2\xa5later\x90" ECHO_CALL "\7\x94\0\3\xa5later\x90" ECHO_CALL "\10");
    ASSERT_TAKES(client, REPLY "\7");
    ferry_succeed(deferred[1], packed_int(9));
    ASSERT_TAKES(client, "\x94\1\3\xc0\11" REPLY "\10");
    ferry_reject(deferred[0], FERRY_EIO, "no");
    ASSERT_TAKES(client, "\x94\1\2\xa6io: no\xc0");
}

TEST_EACH(a_pending_reply_outlives_the_end_of_input, 2) {
    serve();
    SEND(client, "\x94\0\1\xa5later\x90");
    if (_i)
        SEND(client, "\xc1");
    else
        ferry_client_end(client);
    ck_assert(!ferry_client_sees_end(client));
    ferry_succeed(deferred[0], NULL);
    ASSERT_TAKES(client, REPLY "\xc0");
    ck_assert(ferry_client_sees_end(client));
}

TEST(a_reply_to_a_closed_connection_is_dropped) {
    serve();
    SEND(client, "\x94\0\1\xa5later\x90");
    ferry_client_reset(client);
    ck_assert_int_eq(ferry_succeed(deferred[0], NULL), 0);
    ASSERT_TAKES(client, "");
}

TEST(a_method_that_closes_is_answered_and_is_the_last) {
    serve();
    SEND(client, "\x94\0\1\xa4quit\x90\x94\0\2\xa4note\x90");
    ASSERT_TAKES(client, REPLY "\xc0");
    ASSERT_TRACE("");
}

TEST(a_shutdown_follows_the_replies_of_the_same_read) {
    serve();
    ferry_client_send(client, FERRY_STR(ECHO_CALL "\7\x93\2\244shut\x90"));
    ck_assert(ferry_str_equal(ferry_client_take(client), FERRY_STR(REPLY "\7")));
    ck_assert(ferry_client_sees_end(client));
}

TEST(each_connection_has_its_own_state) {
    serve();
    ck_assert_int_eq(ferry_get_i32(ferry_client_call(client, "count", NULL)), 1);
    ck_assert_int_eq(ferry_get_i32(ferry_client_call(ferry_client_connect("rpc"), "count", NULL)),
                     1);
    ck_assert_int_eq(ferry_get_i32(ferry_client_call(client, "count", NULL)), 2);
}

TEST_EACH(damaged_calls_get_only_whole_replies, 4) {
    serve();
    random_seed(_i);
    for (int round = 0; round < 500; round++) {
        char input[] = ECHO_CALL "\x92\x81\1\xa2xy\xcdxy" ECHO_CALL "\xc7\1\1x";
        input[random_below(sizeof input - 1)] = (char)random_bits();
        client = ferry_client_connect("rpc");
        ferry_client_send(client, (ferry_str){input, sizeof input - 1});
        ferry_client_end(client);
        ferry_in *in = ferry_unpack(ferry_client_take(client));
        while (ferry_peek(in) == FERRY_ARRAY) REQUIRE(ferry_get_packed(in).len >= 5);
        REQUIRE(!ferry_end(in) && ferry_client_is_closed(client));
    }
}
