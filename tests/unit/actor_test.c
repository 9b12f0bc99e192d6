/* Actors, topics and handles in the harness, where the order of events and the time are exact. */
#include "tests/unit/support.h"

#include <inttypes.h>

enum { IDLE_MS = 1000, TICK_MS = 300 };

static ferry_ctx *contexts[4];
static size_t connected;
static ferry_handle room_handle;

static int room_open(ferry_ctx *ctx) {
    trace("open:%.*s", TEXT_ARGS(ferry_actor_key(ctx)));
    room_handle = ferry_handle_of(ctx);
    return ferry_str_equal(ferry_actor_key(ctx), FERRY_STR("bad")) ? FERRY_EFAILED : 0;
}

static void room_close(ferry_ctx *ctx) {
    trace("close:%.*s", TEXT_ARGS(ferry_actor_key(ctx)));
}

static int room_timer(ferry_ctx *ctx, uint32_t tag) {
    trace("tick");
    return 0;
}

static int count(ferry_call *call) {
    trace("%" PRIu64, ++*(uint64_t *)ferry_state(ferry_call_ctx(call)));
    return 0;
}

static int quit(ferry_call *call) {
    ferry_close(ferry_call_ctx(call));
    return 0;
}

static int raise_error(ferry_call *call) {
    ferry_fire_error(ferry_call_ctx(call), FERRY_EFAILED, "on purpose");
    return 0;
}

static int tick(ferry_call *call) {
    return ferry_timer_start(ferry_call_ctx(call), 0, TICK_MS, TICK_MS);
}

static int never_answer(ferry_call *call) {
    ferry_timeout(ferry_defer(call), 60000);
    return 0;
}

static int count_save(const void *state, ferry_out *out, uint32_t version) {
    return ferry_put_uint(out, *(const uint64_t *)state);
}

static int count_restore(void *state, ferry_in *in, uint32_t version) {
    *(uint64_t *)state = ferry_get_u64(in);
    return ferry_end(in);
}

static int member_open(ferry_ctx *ctx) {
    contexts[connected++] = ctx;
    return 0;
}

static int member_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    trace("encode");
    return ferry_get_i32(values) < 0 ? FERRY_EFAILED : ferry_append(wire, topic);
}

/* The first to be visited takes every subscription away. */
static int jealous_message(ferry_ctx *ctx, ferry_str topic, ferry_in *values) {
    trace("message");
    for (size_t i = 0; i < connected; i++) ferry_unsubscribe(contexts[i], topic);
    return ferry_subscribe(ctx, topic);
}

static int member_gone(ferry_ctx *ctx, ferry_handle gone) {
    trace("gone");
    return 0;
}

static int bracket_write(ferry_ctx *ctx, ferry_msg *msg) {
    return bracket_read(ctx, msg);
}

static int init(ferry_module *m) {
    ferry_state_spec counter = {
        .size = sizeof(uint64_t), .version = 1, .save = count_save, .restore = count_restore};
    FERRY_ACTOR(m, "room", IDLE_MS, .state = counter, .open = room_open, .close = room_close,
                .timer = room_timer);
    ferry_task(m, "count", count, NULL);
    ferry_task(m, "quit", quit, NULL);
    ferry_task(m, "fail", raise_error, NULL);
    ferry_task(m, "tick", tick, NULL);
    ferry_task(m, "never-answer", never_answer, NULL);
    FERRY_HANDLER(m, "brackets", .write = bracket_write);
    FERRY_HANDLER(m, "member", .open = member_open, .encode = member_encode, .gone = member_gone);
    FERRY_HANDLER(m, "jealous", .open = member_open, .message = jealous_message);
    ferry_pipeline(m, "jealous", "jealous");
    ferry_pipeline(m, "plain", "member");
    return ferry_pipeline(m, "bracketed", "brackets member");
}

static void tell(const char *task) {
    ck_assert_int_eq(ferry_actor_tell("room", FERRY_STR("a"), task, NULL), 0);
}

static void trace_status(ferry_future done, void *arg) {
    trace("%s", ferry_error_name(ferry_status(done)));
}

TEST(an_actor_stops_when_it_has_had_no_message_for_its_idle_timeout) {
    START(init);
    tell("count");
    ferry_harness_advance(IDLE_MS - 1);
    tell("count");
    ferry_harness_advance(IDLE_MS - 1);
    ASSERT_TRACE("open:a 1 2");
    ck_assert_int_eq(ferry_harness_reload(init, false), 0);
    ASSERT_TRACE("");
    ferry_harness_advance(1);
    ASSERT_TRACE("close:a");
    ck_assert(!ferry_handle_is_alive(room_handle));
}

TEST(an_actor_keeps_its_state_and_the_beat_of_its_timer_through_a_reload) {
    START(init);
    tell("count");
    tell("tick");
    ferry_harness_advance(TICK_MS + 100);
    ck_assert_int_eq(ferry_harness_reload(init, false), 0);
    tell("count");
    ferry_harness_advance(TICK_MS - 101);
    ASSERT_TRACE("open:a 1 tick 2");
    ferry_harness_advance(1);
    ASSERT_TRACE("tick");
}

TEST(a_message_that_crosses_an_actors_end_starts_it_again_under_the_same_handle) {
    START(init);
    ferry_client_connect("plain");
    tell("count");
    ferry_harness_advance(0);
    ferry_handle first = room_handle;
    ck_assert_int_eq(ferry_watch(contexts[0], first), 0);
    tell("quit");
    tell("count");
    ferry_harness_advance(0);
    ASSERT_TRACE("open:a 1 close:a open:a 1");
    ck_assert_uint_eq(room_handle, first);
    tell("quit");
    ferry_harness_advance(0);
    ASSERT_TRACE("close:a gone");
}

TEST(a_handle_reaches_an_actor_until_it_ends_and_never_starts_one) {
    START(init);
    tell("count");
    ferry_harness_advance(0);
    ck_assert_int_eq(ferry_tell(room_handle, "count", NULL), 0);
    ck_assert_int_eq(ferry_tell(room_handle, "no such task", NULL), FERRY_EUNKNOWN);
    ck_assert_int_eq(ferry_tell(room_handle, "quit", NULL), 0);
    ferry_harness_advance(0);
    ck_assert_int_eq(ferry_tell(room_handle, "count", NULL), FERRY_EGONE);
    ASSERT_TRACE("open:a 1 2 close:a");
}

TEST(an_actor_whose_open_fails_runs_no_task) {
    START(init);
    ferry_listen(ferry_actor_ask("room", FERRY_STR("bad"), "count", NULL), trace_status, NULL);
    ferry_harness_advance(0);
    ASSERT_TRACE("open:bad close:bad gone");
}

TEST(a_message_for_an_actor_that_has_failed_starts_it_again) {
    START(init);
    tell("count");
    tell("never-answer");
    tell("fail");
    tell("count");
    ferry_harness_advance(0);
    ASSERT_TRACE("open:a 1 close:a open:a 1");
}

TEST(a_question_fails_at_task_timeout) {
    START(init, "task_timeout=5s");
    ferry_listen(ferry_actor_ask("room", FERRY_STR("a"), "never-answer", NULL), trace_status, NULL);
    ferry_harness_advance(4999);
    ASSERT_TRACE("open:a");
    ferry_harness_advance(1);
    ASSERT_TRACE("timeout");
}

TEST(a_message_is_encoded_once_and_passes_each_subscribers_own_pipeline) {
    START(init);
    ferry_client *plain = ferry_client_connect("plain"), *other = ferry_client_connect("bracketed");
    for (size_t i = 0; i < connected; i++) ferry_subscribe(contexts[i], FERRY_STR("news"));
    ferry_publish(FERRY_STR("news"), packed_int(1));
    ferry_publish(FERRY_STR("unheard"), packed_int(1));
    ferry_send(ferry_handle_of(contexts[1]), FERRY_STR("direct"));
    ferry_harness_advance(0);
    ASSERT_TRACE("encode");
    ASSERT_TAKES(plain, "news");
    ASSERT_TAKES(other, "[news][direct]");
}

TEST(a_subscriber_that_cannot_be_given_a_message_is_closed) {
    START(init);
    ferry_client *client = ferry_client_connect("plain");
    ferry_subscribe(contexts[0], FERRY_STR("news"));
    ferry_publish(FERRY_STR("news"), packed_int(-1));
    ferry_publish(FERRY_STR("news"), packed_int(1));
    ferry_harness_advance(0);
    ASSERT_TAKES(client, "");
    ck_assert(ferry_client_sees_end(client));
}

TEST(subscribers_may_leave_and_join_while_a_message_is_delivered) {
    START(init);
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        ferry_client_connect("jealous");
        ferry_subscribe(contexts[i], FERRY_STR("news"));
    }
    ferry_publish(FERRY_STR("news"), NULL);
    ferry_publish(FERRY_STR("news"), NULL);
    ferry_harness_advance(0);
    ASSERT_TRACE("message message");
}

TEST(a_watch_can_be_withdrawn_and_needs_a_hook) {
    START(init);
    ferry_client_connect("plain");
    ferry_client *watched = ferry_client_connect("jealous");
    ferry_handle handle = ferry_handle_of(contexts[1]);
    ck_assert_int_eq(ferry_watch(contexts[1], ferry_handle_of(contexts[0])), FERRY_EINVAL);
    ck_assert_int_eq(ferry_watch(contexts[0], handle), 0);
    ferry_unwatch(contexts[0], handle);
    ferry_client_reset(watched);
    ck_assert_int_eq(ferry_send(handle, FERRY_STR("late")), FERRY_EGONE);
    ASSERT_TRACE("");
}

enum { DAY_MS = 24 * 60 * 60 * 1000 };

static int init_lasting(ferry_module *m) {
    FERRY_ACTOR(m, "room", 30U * DAY_MS, .state = {.size = 8, .flags = FERRY_STATE_SCRATCH},
                .close = room_close);
    ferry_task(m, "count", count, NULL);
    return ferry_pipeline(m, "plain", "lines");
}

TEST(an_idle_timeout_of_a_month_lasts_a_month) {
    START(init_lasting, "idle_timeout=30d");
    ferry_client *client = ferry_client_connect("plain");
    tell("count");
    ferry_harness_advance(30ULL * DAY_MS - 1);
    ck_assert(!ferry_client_sees_end(client));
    ASSERT_TRACE("1");
    ferry_harness_advance(1);
    ck_assert(ferry_client_sees_end(client));
    ASSERT_TRACE("close:a");
}
