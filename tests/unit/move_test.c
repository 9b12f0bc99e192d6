/* Moves: what a connection keeps across a reload, and what it gets when the code has changed. */
#include "shared/base/buffer.h"
#include "tests/unit/support.h"
#include "worker/move/pace.h"
#include "worker/pipeline/handler.h"

/* What the next registration is like. */
static struct {
    const char *pipeline, *name, *was;
    uint32_t version, min_version;
    int save_error, restore_error;
} code = {"lines count", "count", NULL, 1, 1, 0, 0};

static ferry_client *client;
static ferry_ctx *counter;

static int count_save(const void *state, ferry_out *out, uint32_t version) {
    ferry_put_uint(out, *(const uint64_t *)state * version);
    return code.save_error;
}

static int count_restore(void *state, ferry_in *in, uint32_t version) {
    *(uint64_t *)state = ferry_get_u64(in) / version;
    trace("v%u", version);
    return code.restore_error;
}

static int count_arrive(ferry_ctx *ctx) {
    counter = ctx;
    return 0;
}

/* Answers a line with its number. "+" and "-" edit the pipeline, and "t" starts a timer. */
static int count_read(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_str line = ferry_msg_bytes(msg);
    char number[24];
    snprintf(number, sizeof number, "%d", (int)++*(uint64_t *)ferry_state(ctx));
    ferry_write(ctx, ferry_cstr(number));
    if (text_equal(line, FERRY_STR("+"))) ferry_add_before(ctx, "upper");
    if (text_equal(line, FERRY_STR("-"))) ferry_remove(ferry_find(ctx, "upper"));
    if (text_equal(line, FERRY_STR("t"))) ferry_timer_start(ctx, 1, 30, 70);
    return bracket_read(ctx, msg);
}

static int count_timer(ferry_ctx *ctx, uint32_t tag) {
    return ferry_write(ctx, FERRY_STR("tick"));
}

static int upper_write(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_str text = ferry_msg_bytes(msg);
    for (size_t i = 0; i < text.len; i++) {
        char letter = text.ptr[i] >= 'a' && text.ptr[i] <= 'z' ? text.ptr[i] - 32 : text.ptr[i];
        ferry_write(ctx, (ferry_str){&letter, 1});
    }
    return 0;
}

static int spy_open(ferry_ctx *ctx) {
    trace("open");
    return 0;
}

static int spy_write(ferry_ctx *ctx, ferry_msg *msg) {
    trace("write");
    return ferry_write_msg(ctx, msg);
}

static int spy_moved(ferry_ctx *ctx) {
    trace("moved");
    return 0;
}

static void spy_close(ferry_ctx *ctx) {
    trace("close");
}
static void spy_release(void *state) {
    trace("release");
}
static int greet(ferry_ctx *ctx) {
    return ferry_write(ctx, FERRY_STR("hello"));
}
static int echo(ferry_call *call) {
    return ferry_copy(ferry_reply(call), ferry_args(call));
}
static int nap(ferry_call *call) {
    return ferry_await(call, ferry_sleep(10), NULL, NULL);
}

static int init(ferry_module *m) {
    FERRY_HANDLER(m, code.name, .was = code.was, .open = count_arrive, .moved = count_arrive,
                  .read = count_read, .timer = count_timer,
                  .state = {.size = sizeof(uint64_t),
                            .version = code.version,
                            .min_version = code.min_version,
                            .save = count_save,
                            .restore = count_restore});
    FERRY_HANDLER(m, "spy", .open = spy_open, .write = spy_write, .moved = spy_moved,
                  .close = spy_close,
                  .state = {.size = 1, .flags = FERRY_STATE_SCRATCH, .release = spy_release});
    FERRY_HANDLER(m, "upper", .write = upper_write);
    FERRY_HANDLER(m, "greet", .moved = greet);
    FERRY_HANDLER(m, "show", .read = bracket_read);
    FERRY_HANDLER(m, "stay", .state = {.size = 1, .flags = FERRY_STATE_STAYS});
    ferry_framing_fixed(m, "pairs", 2);
    ferry_method(m, "echo", echo, NULL);
    ferry_method(m, "nap", nap, NULL);
    return ferry_pipeline(m, "test", code.pipeline);
}

#define RELOAD() ck_assert_msg(ferry_harness_reload(init, false) == 0, "%s", ferry_harness_error())
#define ASSERT_RELOAD_FAILS(force, reason)                                                         \
    do {                                                                                           \
        ck_assert_int_ne(ferry_harness_reload(init, force), 0);                                    \
        ASSERT_HAS(ferry_harness_error(), reason);                                                 \
    } while (0)

static void connect_to(const char *handlers) {
    code.pipeline = handlers;
    START(init);
    client = ferry_client_connect("test");
    trace_text[0] = 0;
}

TEST(state_and_half_a_frame_move) {
    connect_to("lines count");
    SEND(client, "a\nhal");
    RELOAD();
    SEND(client, "f\n");
    ASSERT_TAKES(client, "1[a]2[half]");
    ck_assert_uint_eq(ferry_generation(), 2);
}

TEST(a_call_survives_a_reload_after_every_byte) {
    ferry_str call = FERRY_STR("\x94\0\1\244echo\x91\x92\xa3xyz\x81\xcdxy\xc0");
    connect_to("rpc");
    for (size_t i = 0; i < call.len; i++) {
        ferry_client_send(client, (ferry_str){call.ptr + i, 1});
        RELOAD();
    }
    ASSERT_TAKES(client, "\x94\1\1\xc0\x92\xa3xyz\x81\xcdxy\xc0");
}

TEST(a_move_neither_opens_nor_closes) {
    connect_to("spy");
    RELOAD();
    ASSERT_TRACE("release moved");
}

TEST(a_pending_call_holds_its_connection) {
    connect_to("rpc");
    SEND(client, "\x94\0\1\xa3nap\x90");
    ASSERT_RELOAD_FAILS(true, "pending");
    ferry_harness_advance(20);
    RELOAD();
    ASSERT_TAKES(client, "\x94\1\1\xc0\xc0");
}

TEST(state_travels_in_the_highest_version_that_both_know) {
    static const uint32_t versions[] = {3, 4, 2};
    connect_to("lines count");
    SEND(client, "a\n");
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        code.version = versions[i];
        RELOAD();
    }
    ASSERT_TRACE("v1 v3 v2");
    code.version = code.min_version = 3;
    ASSERT_RELOAD_FAILS(true, "saves state versions 1 to 2, and the new code restores 3 to 3");
    SEND(client, "b\n");
    ASSERT_TAKES(client, "1[a]2[b]");
}

TEST_EACH(a_failed_save_or_restore_changes_nothing, 2) {
    connect_to("lines count");
    SEND(client, "a\nb");
    *(_i ? &code.save_error : &code.restore_error) = FERRY_EIO;
    ASSERT_RELOAD_FAILS(false, _i ? "save failed in handler \"count\""
                                  : "restore failed in handler \"count\"");
    SEND(client, "\n");
    ASSERT_TAKES(client, "1[a]2[b]");
    ck_assert_uint_eq(ferry_generation(), 1);
}

TEST(an_added_handler_is_opened_before_anything_is_written_through_it) {
    connect_to("greet");
    code.pipeline = "spy greet";
    RELOAD();
    ASSERT_TRACE("open write");
    ASSERT_TAKES(client, "hello");
}

TEST(a_replaced_decoder_leaves_its_input_to_its_successor) {
    connect_to("lines count");
    SEND(client, "abc");
    code.pipeline = "pairs count";
    RELOAD();
    SEND(client, "d");
    ASSERT_TAKES(client, "1[ab]2[cd]");
}

TEST(a_dropped_decoder_leaves_its_input_to_the_next_handler) {
    connect_to("upper lines count");
    SEND(client, "abc");
    code.pipeline = "upper count";
    RELOAD();
    ASSERT_TAKES(client, "1[ABC]");
}

TEST(dropping_state_needs_force) {
    connect_to("lines count");
    SEND(client, "a\nb");
    code.pipeline = "lines show";
    ASSERT_RELOAD_FAILS(false, "drops the handler");
    ck_assert_int_eq(ferry_harness_reload(init, true), 0);
    SEND(client, "\n");
    ASSERT_TAKES(client, "1[a][b]");
}

TEST(a_renamed_handler_keeps_its_state_there_and_back) {
    connect_to("lines count");
    SEND(client, "a\n");
    code.pipeline = "lines tally", code.name = "tally", code.was = "count";
    RELOAD();
    SEND(client, "b\n");
    code.pipeline = "lines count", code.name = "count", code.was = NULL;
    RELOAD();
    SEND(client, "c\n");
    ASSERT_TAKES(client, "1[a]2[b]3[c]");
}

TEST(a_handler_added_at_run_time_keeps_its_place_in_the_new_pipeline) {
    connect_to("lines count");
    SEND(client, "+\n");
    code.pipeline = "lines count greet";
    RELOAD();
    RELOAD();
    SEND(client, "a\n");
    ASSERT_TAKES(client, "1[+]HELLO2[A]");
}

TEST(a_handler_added_first_stays_first) {
    connect_to("lines count");
    ferry_add_before(ferry_find(counter, "lines"), "upper");
    code.pipeline = "spy lines count";
    RELOAD();
    trace_text[0] = 0;
    ferry_write(ferry_find(counter, "spy"), FERRY_STR("a"));
    SEND(client, "b\n");
    ASSERT_TAKES(client, "A1[B]");
}

TEST(a_pipeline_that_would_be_too_long_fails_the_reload) {
    connect_to("lines count");
    SEND(client, "+\n");
    char longest[512] = "lines count";
    for (size_t i = 2, used = strlen(longest); i < PIPELINE_LONGEST; i++)
        used += (size_t)snprintf(longest + used, sizeof longest - used, " show");
    code.pipeline = longest;
    ASSERT_RELOAD_FAILS(false, "more than 64 handlers");
}

TEST(a_handler_removed_at_run_time_stays_removed) {
    connect_to("lines upper count");
    SEND(client, "-\n");
    RELOAD();
    RELOAD();
    SEND(client, "a\n");
    ASSERT_TAKES(client, "1[-]2[a]");
}

TEST(state_that_stays_keeps_its_connection_on_the_old_code) {
    connect_to("lines count stay");
    code.pipeline = "pairs show";
    RELOAD();
    SEND(client, "a\n");
    ASSERT_TAKES(client, "1[a]");
}

TEST(timers_a_pause_and_the_idle_clock_move) {
    connect_to("lines count");
    ferry_timer_start(counter, 1, 100, 0);
    ferry_set_idle_timeout(counter, 500);
    ferry_pause(counter);
    SEND(client, "a\n");
    ferry_harness_advance(99);
    RELOAD();
    ASSERT_TAKES(client, "");
    ferry_harness_advance(1);
    ASSERT_TAKES(client, "tick");
    ferry_resume(counter);
    ASSERT_TAKES(client, "1[a]");
    ferry_harness_advance(499);
    RELOAD();
    ck_assert(!ferry_client_sees_end(client));
    ferry_harness_advance(1);
    ck_assert(ferry_client_sees_end(client));
}

TEST_EACH(unsent_output_moves_even_from_a_closing_connection, 2) {
    connect_to("lines count");
    ferry_client_allow(client, 1000);
    ferry_write(counter, repeated('x', 5 << 20));
    if (_i) ferry_close(counter);
    RELOAD();
    ferry_client_allow(client, SIZE_MAX);
    ASSERT_BYTES(ferry_client_take(client), repeated('x', 5 << 20));
    ck_assert(ferry_client_sees_end(client) == _i);
}

/* Plays the seed's traffic. Disturbance draws on a sequence of its own, so it changes no input. */
static buffer play(int seed, bool disturbed) {
    static const char *const pieces[] = {"+\n", "-\n", "t\n", "\n", "\r\n", "word", "x", "y\nz"};
    START(init, "high_water=40", "low_water=10");
    client = ferry_client_connect("test");
    for (int step = 0; step < 200; step++) {
        random_seed(seed * 1000 + step);
        ferry_str piece = ferry_cstr(pieces[random_below(COUNT_OF(pieces))]);
        size_t pause = random_below(40), room = random_below(12), split = random_below(piece.len);
        if (disturbed) {
            ferry_client_send(client, (ferry_str){piece.ptr, split});
            piece = text_after(piece, split);
            code.version = 1 + (uint32_t)random_below(3);
            if (random_below(2)) RELOAD();
        }
        ferry_client_send(client, piece);
        ferry_client_allow(client, room);
        ferry_harness_advance(pause);
    }
    ferry_client_allow(client, SIZE_MAX);
    ferry_client_end(client);
    ferry_str output = ferry_client_take(client);
    buffer kept = {0};
    REQUIRE(!buffer_append(&kept, output.ptr, output.len) && ferry_client_is_closed(client));
    ferry_harness_stop();
    return kept;
}

TEST_EACH(reloads_at_random_moments_change_no_byte, 12) {
    buffer calm = play(_i, false), disturbed = play(_i, true);
    ck_assert_uint_gt(buffer_length(&calm), 500);
    ASSERT_BYTES(buffer_bytes(&disturbed), buffer_bytes(&calm));
    buffer_free(&calm);
    buffer_free(&disturbed);
}

TEST(a_batch_is_bounded_by_its_count_its_bytes_and_the_descriptor_limit) {
    pace many = pace_for(100000, 2, 1 << 20);
    ck_assert(pace_has_room(&many, CHANNEL_FDS - 1, PACE_BYTES - 1));
    ck_assert(!pace_has_room(&many, CHANNEL_FDS, 0) && !pace_has_room(&many, 1, PACE_BYTES));
    ck_assert_uint_eq(pace_for(100000, 2, 64).limit, 4);
    ck_assert_uint_eq(pace_for(320, 2, 1 << 20).limit, 10);
    ck_assert_uint_eq(pace_for(1, 256, 8).limit, 1);
}

TEST(batches_shrink_while_they_are_sent_back_and_then_grow_as_large_as_they_were) {
    pace p = pace_for(320, 2, 1 << 20);
    for (int i = 0; i < 20; i++) pace_adjust(&p, VERDICT_RETRY);
    ck_assert(p.limit == 1 && p.delay_ms == PACE_LONGEST_DELAY_MS);
    for (int i = 0; i < 100; i++) pace_adjust(&p, VERDICT_TAKEN);
    ck_assert(p.limit == 10 && p.delay_ms == 0);
}
