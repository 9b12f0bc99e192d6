/* The harness plays every process at once, and says plainly what it cannot do. */
#include "tests/unit/support.h"
#include "worker/self.h"

static ferry_ctx *opened;

static int note_open(ferry_ctx *ctx) {
    opened = ctx;
    return 0;
}

static int never_answer(ferry_call *call) {
    ferry_defer(call);
    return 0;
}

static void never_ready(ferry_ctx *ctx, int fd, int events, void *arg) {
}

static int give_bytes(ferry_call *call) {
    return ferry_put_bin(ferry_reply(call), repeated('x', ferry_get_u32(ferry_args(call))));
}

static int publish_much(ferry_call *call) {
    for (int i = 0; i < 100; i++) {
        ferry_out *values = ferry_pack();
        ferry_put_bin(values, repeated('x', 10000));
        REQUIRE(!ferry_publish(FERRY_STR("news"), values));
    }
    return 0;
}

static int encode_dot(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    return ferry_append(wire, FERRY_STR("."));
}

static void trace_outcome(ferry_future done, void *arg) {
    trace("%s", ferry_status(done) ? ferry_error_name(ferry_status(done)) : "done");
}

static void trace_nothing(ferry_future done, void *arg) {
}

static int notify(ferry_call *call) {
    ferry_notify(ferry_call_ctx(call), "n", NULL);
    return ferry_put_int(ferry_reply(call), 7);
}

static int init(ferry_module *m) {
    ferry_task(m, "give-bytes", give_bytes, NULL);
    ferry_task(m, "publish-much", publish_much, NULL);
    FERRY_ACTOR(m, "idle", 0, .arg = NULL);
    FERRY_HANDLER(m, "plain", .open = note_open, .encode = encode_dot);
    ferry_method(m, "never", never_answer, NULL);
    ferry_method(m, "notify", notify, NULL);
    ferry_pipeline(m, "calling", "rpc-client plain");
    return ferry_pipeline(m, "plain", "plain");
}

TEST(there_are_no_outbound_connections_and_no_watches) {
    START(init);
    ferry_client_connect("plain");
    ferry_future connected = ferry_connect(opened, "far", "plain://127.0.0.1:1");
    ck_assert_int_eq(ferry_status(connected), FERRY_EROLE);
    ASSERT_HAS(ferry_cause(connected), "test harness");
    ck_assert_int_eq(ferry_poll(opened, 0, FERRY_READABLE, never_ready, NULL), FERRY_EROLE);
}

TEST(an_unknown_pipeline_or_setting_is_named) {
    START(init);
    ck_assert_ptr_null(ferry_client_connect("plian"));
    ASSERT_HAS(ferry_harness_error(), "no pipeline is named \"plian\"; did you mean \"plain\"?");
    ferry_harness_stop();
    ck_assert(ferry_harness_start(init, (const char *[]){"log_file=x", NULL}));
    ASSERT_HAS(ferry_harness_error(), "no setting \"log_file\"");
}

TEST(a_call_that_has_no_result_says_why) {
    START(init);
    ferry_client *client = ferry_client_connect("rpc");
    ferry_out *unfinished = ferry_pack();
    ferry_put_array(unfinished, 1);
    ck_assert(ferry_in_error(ferry_client_call(client, "never", unfinished)));
    ASSERT_HAS(ferry_harness_error(), "not whole values");
    ck_assert(ferry_in_error(ferry_client_call(client, "other", NULL)));
    ASSERT_HAS(ferry_harness_error(), "unknown");
    ck_assert(ferry_in_error(ferry_client_call(client, "never", NULL)));
    ASSERT_HAS(ferry_harness_error(), "no reply came");
}

TEST(results_that_do_not_fit_in_the_arena_together_wait_for_each_other) {
    START(init, "max_message=4MiB");
    for (int i = 0; i < 10; i++)
        ferry_listen(ferry_submit("give-bytes", packed_int(4 << 20)), trace_outcome, NULL);
    ferry_harness_advance(100);
    ASSERT_TRACE("done done done done done done done done done done");
}

TEST(a_result_that_never_finds_room_times_out) {
    START(init, "max_message=4MiB", "task_timeout=100ms");
    for (int i = 0; i < 8; i++) { /* their arguments fill the arena */
        ferry_out *args = packed_int(4 << 20);
        ferry_put_bin(args, repeated('x', 4 << 20));
        ferry_listen(ferry_submit("give-bytes", args), i ? trace_nothing : trace_outcome, NULL);
    }
    ferry_harness_advance(100);
    ASSERT_TRACE("timeout");
}

TEST(a_task_may_send_more_than_the_bus_holds) {
    START(init, "bus_size=256KiB");
    ferry_client *client = ferry_client_connect("plain");
    ferry_subscribe(opened, FERRY_STR("news"));
    ferry_listen(ferry_submit("publish-much", NULL), trace_outcome, NULL);
    ASSERT_BYTES(ferry_client_take(client), repeated('.', 100));
    ASSERT_TRACE("done");
}

TEST(questions_on_the_bus_meet_the_servers_limits) {
    START(init, "max_message=1KiB", "max_handles=16");
    for (int i = 0; i < 15; i++) {
        ferry_client_connect("plain");
        ferry_handle_of(opened);
    }
    ferry_listen(ferry_broadcast("give-bytes", packed_int(1)), trace_outcome, NULL);
    ferry_listen(ferry_actor_ask("idle", FERRY_STR("a"), "give-bytes", packed_int(1 << 20)),
                 trace_outcome, NULL);
    ferry_harness_advance(0);
    ferry_listen(ferry_actor_ask("idle", FERRY_STR("b"), "give-bytes", packed_int(1)),
                 trace_outcome, NULL);
    ferry_harness_advance(0);
    ASSERT_TRACE("done toobig busy");
    ck_assert_uint_eq(self.seat->counters.value[COUNTER_bus_refused], 1);
}

TEST(a_client_may_lead_with_a_proxy_header) {
    START(init, "proxy_protocol=true");
    ferry_client *client = ferry_client_connect("plain");
    ck_assert_ptr_null(opened);
    SEND(client, "PROXY TCP4 192.0.2.1 192.0.2.2 1000 2000\r\n");
    ck_assert_str_eq(ferry_peer_address(opened), "192.0.2.1");
}

TEST(a_call_leaves_other_messages_to_be_taken) {
    START(init);
    ferry_client *client = ferry_client_connect("rpc");
    ck_assert_int_eq(ferry_get_i32(ferry_client_call(client, "notify", NULL)), 7);
    ASSERT_TAKES(client, "\x93\x02\xa1n\x90");
}

TEST(a_remote_call_needs_an_rpc_connection_and_arguments_within_the_limit) {
    START(init, "max_message=1KiB");
    ferry_client_connect("plain");
    ck_assert_int_eq(ferry_status(ferry_rpc_call(opened, "m", NULL)), FERRY_EINVAL);
    ferry_client *far = ferry_client_connect("calling");
    ferry_out *large = ferry_pack();
    ferry_put_bin(large, repeated('x', 1 << 20));
    ck_assert_int_eq(ferry_status(ferry_rpc_call(opened, "m", large)), FERRY_ETOOBIG);
    ferry_listen(ferry_rpc_call(opened, "m", NULL), trace_outcome, NULL);
    ASSERT_TAKES(far, "\x94\0\1\xa1m\x90");
    SEND(far, "\x94\1\1\xc0\xc0");
    ASSERT_TRACE("done");
}
