/* The harness says plainly what a test has got wrong, and what it cannot do. */
#include "tests/unit/support.h"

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

static int init(ferry_module *m) {
    FERRY_HANDLER(m, "plain", .open = note_open);
    ferry_method(m, "never", never_answer, NULL);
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
