/* Connections: water marks, limits, the ways to end, and the futures for flush and close. */
#include "tests/unit/support.h"
#include "worker/connection/conn.h"
#include "worker/pipeline/pipeline.h"
#include "worker/self.h"

#define COUNTED(name) (self.seat->counters.value[COUNTER_##name])

static ferry_ctx *opened;

static int on_open(ferry_ctx *ctx) {
    opened = ctx;
    return 0;
}

static int on_writable(ferry_ctx *ctx, bool writable) {
    trace("%s", writable ? "writable" : "full");
    return 0;
}

static int on_end(ferry_ctx *ctx) {
    trace("end");
    return 0;
}

static void on_close(ferry_ctx *ctx) {
    trace("close");
}

static void on_done(ferry_future future, void *name) {
    trace("%s:%s", (char *)name, ferry_error_name(ferry_status(future)));
}

static int echo_and_pause(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_pause(ctx);
    return ferry_write_msg(ctx, msg);
}

static int init(ferry_module *m) {
    FERRY_HANDLER(m, "echo", .open = on_open, .read = echo_read, .writable = on_writable,
                  .close = on_close);
    FERRY_HANDLER(m, "patient", .eof = on_end, .stop = on_end);
    FERRY_HANDLER(m, "pausing", .open = on_open, .read = echo_and_pause);
    ferry_pipeline(m, "pausing", "lines pausing");
    ferry_pipeline(m, "echo", "echo");
    return ferry_pipeline(m, "patient", "echo patient");
}

static ferry_client *connect_slowly(void) {
    ferry_client *client = ferry_client_connect("echo");
    ferry_client_allow(client, 0);
    return client;
}

TEST(reading_pauses_above_high_water_until_low_water) {
    START(init, "high_water=100", "low_water=20");
    ferry_client *client = connect_slowly();
    ferry_client_send(client, repeated('a', 100));
    ck_assert(ferry_is_writable(opened));
    SEND(client, "b");
    ASSERT_TRACE("full");
    SEND(client, "held");
    ferry_client_allow(client, 80);
    ck_assert(!ferry_is_writable(opened));
    ferry_client_allow(client, 1);
    ASSERT_TRACE("writable");
    ASSERT_BYTES(ferry_client_take(client), repeated('a', 81));
    ferry_client_allow(client, SIZE_MAX);
    ASSERT_TAKES(client, "aaaaaaaaaaaaaaaaaaabheld");
}

TEST(output_past_max_output_closes_the_connection) {
    START(init, "max_output=1000");
    ferry_client *client = connect_slowly();
    ck_assert_int_eq(ferry_write(opened, repeated('a', 1000)), 0);
    ck_assert_int_eq(ferry_write(opened, FERRY_STR("b")), FERRY_ECLOSED);
    ASSERT_TAKES(client, "");
    ck_assert(ferry_client_is_closed(client));
    ck_assert_uint_eq(COUNTED(closed_max_output), 1);
}

TEST(the_workers_limit_closes_the_largest_holder_only) {
    START(init, "max_worker_buffers=1MiB");
    ferry_client *small = connect_slowly();
    ferry_write(opened, repeated('a', 1000));
    ferry_client *large = connect_slowly();
    ferry_write(opened, repeated('a', 2 << 20));
    ferry_harness_advance(0);
    ck_assert(ferry_client_is_closed(large) && !ferry_client_is_closed(small));
}

TEST(a_finishing_connection_waits_for_input_that_a_pause_holds) {
    START(init);
    ferry_client *client = ferry_client_connect("pausing");
    SEND(client, "a\nb\n");
    conn_finish(opened->conn);
    ASSERT_TAKES(client, "a");
    ck_assert(!ferry_client_sees_end(client));
    ferry_resume(opened);
    ASSERT_TAKES(client, "b");
    ck_assert(ferry_client_sees_end(client));
}

TEST(a_finishing_connection_that_stays_pinned_is_closed_at_its_deadline) {
    START(init, "close_timeout=1s", "task_timeout=2s", "task_grace=1s");
    ferry_client *client = ferry_client_connect("echo");
    conn *pinned = opened->conn;
    conn_pin(pinned);
    ferry_finish(opened);
    ferry_harness_advance(2999);
    ck_assert(!ferry_client_sees_end(client));
    ferry_harness_advance(2);
    ck_assert(ferry_client_sees_end(client));
    ck_assert_uint_eq(COUNTED(closed_deadline), 1);
    conn_unpin(pinned);
}

TEST(a_turn_flushes_once_and_only_with_output) {
    START(init);
    ferry_client *client = ferry_client_connect("echo");
    ferry_harness_advance(10);
    for (int i = 0; i < 3; i++) ferry_write(opened, FERRY_STR("x"));
    ASSERT_TAKES(client, "xxx");
    ck_assert_uint_eq(COUNTED(flushes), 1);
}

TEST_EACH(a_close_loses_no_output_of_a_slow_reader, 2) {
    START(init, "close_timeout=1s");
    ferry_client *client = connect_slowly();
    ferry_client_send(client, repeated('a', 1000));
    if (_i)
        ferry_close(opened);
    else
        ferry_client_end(client);
    for (int i = 0; i < 10; i++) {
        ferry_harness_advance(900);
        ck_assert(!ferry_client_sees_end(client));
        ferry_client_allow(client, 100);
    }
    ASSERT_BYTES(ferry_client_take(client), repeated('a', 1000));
    ck_assert(ferry_client_sees_end(client));
    ferry_harness_advance(1000);
    ck_assert(ferry_client_is_closed(client));
    ck_assert_uint_eq(COUNTED(closed_deadline), 0);
}

TEST(a_close_without_progress_is_cut) {
    START(init, "close_timeout=1s");
    ferry_client *client = connect_slowly();
    SEND(client, "x");
    ferry_close(opened);
    ferry_harness_advance(999);
    SEND(client, "input is no progress");
    ck_assert(!ferry_client_is_closed(client));
    ferry_harness_advance(1);
    ck_assert(ferry_client_is_closed(client));
    ck_assert_uint_eq(COUNTED(closed_deadline), 1);
}

TEST(a_peer_that_keeps_sending_cannot_linger_for_ever) {
    START(init, "close_timeout=1s");
    ferry_client *client = ferry_client_connect("echo");
    ferry_close(opened);
    for (int i = 0; i < 10; i++) {
        SEND(client, "x");
        ck_assert(!ferry_client_is_closed(client));
        ferry_harness_advance(100);
    }
    ck_assert(ferry_client_is_closed(client));
}

TEST(an_abort_drops_output) {
    START(init);
    ferry_client *client = ferry_client_connect("echo");
    ferry_write(opened, FERRY_STR("x"));
    ferry_abort(opened);
    ASSERT_TAKES(client, "");
    ck_assert(ferry_client_is_closed(client));
    ASSERT_TRACE("close");
}

TEST_EACH(an_eof_or_stop_hook_leaves_closing_to_the_handler, 2) {
    START(init);
    ferry_client *client = ferry_client_connect("patient");
    if (_i)
        conn_stop(opened->conn);
    else
        ferry_client_end(client);
    ferry_harness_advance(100000);
    ASSERT_TRACE("end");
    ferry_write(opened, FERRY_STR("late"));
    ferry_close(opened);
    ASSERT_TAKES(client, "late");
    ASSERT_TRACE("close");
}

TEST(a_shutdown_ends_output_and_closes_after_the_peers_end) {
    START(init);
    ferry_client *client = ferry_client_connect("patient");
    ferry_write(opened, FERRY_STR("x"));
    ferry_shutdown(opened);
    ck_assert(!ferry_is_open(opened));
    ck_assert_int_eq(ferry_write(opened, FERRY_STR("y")), 0);
    ASSERT_TAKES(client, "xy");
    ck_assert_int_eq(ferry_write(opened, FERRY_STR("z")), FERRY_ECLOSED);
    ck_assert(ferry_client_sees_end(client) && !ferry_client_is_closed(client));
    ferry_client_end(client);
    ASSERT_TRACE("end close");
    ck_assert(ferry_client_is_closed(client));
}

TEST(traffic_either_way_puts_off_the_idle_limit) {
    START(init, "idle_timeout=1s");
    ferry_client *client = connect_slowly();
    ferry_harness_advance(999);
    SEND(client, "x");
    ferry_harness_advance(999);
    ferry_client_allow(client, 1);
    ferry_harness_advance(999);
    ASSERT_TRACE("");
    ferry_harness_advance(1);
    ASSERT_TRACE("close");
    ck_assert_uint_eq(COUNTED(closed_idle), 1);
}

TEST(a_handler_can_set_and_lift_the_idle_limit) {
    START(init, "idle_timeout=1s");
    ferry_client *never = ferry_client_connect("echo");
    ferry_set_idle_timeout(opened, 0);
    ferry_client *soon = ferry_client_connect("echo");
    ferry_set_idle_timeout(opened, 10);
    ferry_harness_advance(10);
    ck_assert(ferry_client_sees_end(soon));
    ferry_harness_advance(100000);
    ck_assert(!ferry_client_sees_end(never));
}

TEST(a_flush_future_waits_for_its_own_bytes) {
    START(init);
    ferry_client *client = connect_slowly();
    ferry_listen(ferry_flushed(opened), on_done, "none");
    ferry_write(opened, FERRY_STR("abc"));
    ferry_listen(ferry_flushed(opened), on_done, "first");
    ferry_write(opened, FERRY_STR("def"));
    ferry_listen(ferry_flushed(opened), on_done, "second");
    ferry_listen(ferry_closed(opened), on_done, "closed");
    ferry_client_allow(client, 2);
    ASSERT_TRACE("none:ok");
    ferry_client_allow(client, 1);
    ASSERT_TRACE("first:ok");
    ferry_client_reset(client);
    ASSERT_TRACE("close second:closed closed:ok");
}

TEST(finishing_waits_for_a_flush_future_but_not_for_a_close_future) {
    START(init);
    ferry_client *client = connect_slowly();
    ferry_write(opened, FERRY_STR("x"));
    ferry_listen(ferry_flushed(opened), on_done, "flushed");
    ferry_listen(ferry_closed(opened), on_done, "closed");
    ferry_client_end(client);
    ASSERT_TRACE("");
    ferry_client_allow(client, 1);
    ASSERT_TRACE("flushed:ok close closed:ok");
}
