/* Pipelines: the order of hooks, typed messages, edits at run time, errors and timers. */
#include "tests/unit/support.h"

static const char *spec;
static ferry_client *client;
static ferry_ctx *last_opened;
static int (*on_line)(ferry_ctx *ctx);

static const char *name_of(const ferry_ctx *ctx) {
    return ferry_handler_arg(ctx);
}

static int spy_open(ferry_ctx *ctx) {
    last_opened = ctx;
    trace("%s.open", name_of(ctx));
    return 0;
}

static int spy_read(ferry_ctx *ctx, ferry_msg *msg) {
    trace("%s.read", name_of(ctx));
    return ferry_fire_msg(ctx, msg);
}

static int spy_write(ferry_ctx *ctx, ferry_msg *msg) {
    trace("%s.write", name_of(ctx));
    return ferry_write_msg(ctx, msg);
}

static int spy_error(ferry_ctx *ctx, int code, const char *cause) {
    trace("%s.%s(%s)", name_of(ctx), ferry_error_name(code), cause);
    return code == FERRY_EIO ? 0 : code;
}

static int spy_timer(ferry_ctx *ctx, uint32_t tag) {
    trace("timer%u", tag);
    return tag == 13 ? FERRY_EFAILED : 0;
}

static void spy_close(ferry_ctx *ctx) {
    trace("%s.close", name_of(ctx));
}

static int number_read(ferry_ctx *ctx, ferry_msg *msg) {
    size_t length = ferry_msg_bytes(msg).len;
    return ferry_fire_object(ctx, "number", &length);
}

static int number_write(ferry_ctx *ctx, ferry_msg *msg) {
    const size_t *number = ferry_msg_as(msg, "number");
    return number ? ferry_write(ctx, repeated('*', *number)) : ferry_write_msg(ctx, msg);
}

static int twice_read(ferry_ctx *ctx, ferry_msg *msg) {
    char type[] = "number"; /* types are compared by content */
    ck_assert(!ferry_msg_is_bytes(msg) && !ferry_msg_bytes(msg).len && !ferry_msg_as(msg, "text"));
    size_t twice = 2 * *(size_t *)ferry_msg_as(msg, type);
    return ferry_write_object(ctx, type, &twice);
}

/* Runs `on_line` after a message that is "!". */
static int command_read(ferry_ctx *ctx, ferry_msg *msg) {
    bracket_read(ctx, msg);
    return text_equal(ferry_msg_bytes(msg), FERRY_STR("!")) ? on_line(ctx) : 0;
}

static ptrdiff_t hoard_decode(ferry_ctx *ctx, ferry_str in) {
    trace("%zu/%zu", ferry_decode_seen(ctx), in.len);
    return in.ptr[0] == '+' ? (ptrdiff_t)in.len + 1 : in.ptr[0] == '-' ? FERRY_EPROTOCOL : 0;
}

static void farewell_close(ferry_ctx *ctx) {
    ferry_write(ctx, FERRY_STR("bye"));
}

static int refuse_open(ferry_ctx *ctx) {
    return FERRY_EFAILED;
}

static void trace_release(void *state) {
    trace("release(%d)", *(int *)state);
}

static int init(ferry_module *m) {
    static char names[][2] = {"a", "b", "c"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        FERRY_HANDLER(m, names[i], .arg = names[i], .open = spy_open, .read = spy_read,
                      .write = spy_write, .error = spy_error, .timer = spy_timer,
                      .close = spy_close);
    FERRY_HANDLER(m, "empty", .arg = NULL);
    FERRY_HANDLER(m, "echo", .read = echo_read);
    FERRY_HANDLER(m, "number", .read = number_read, .write = number_write);
    FERRY_HANDLER(m, "twice", .read = twice_read);
    FERRY_HANDLER(m, "command", .read = command_read);
    FERRY_HANDLER(m, "hoard", .decode = hoard_decode);
    FERRY_HANDLER(m, "farewell", .close = farewell_close);
    FERRY_HANDLER(m, "refuse", .open = refuse_open);
    FERRY_HANDLER(
        m, "stateful",
        .state = {.size = sizeof(int), .flags = FERRY_STATE_SCRATCH, .release = trace_release});
    ferry_framing_fixed(m, "pairs", 2);
    return ferry_pipeline(m, "test", spec);
}

static void connect_to(const char *handlers) {
    spec = handlers;
    START(init, "max_message=1KiB");
    client = ferry_client_connect("test");
    trace_text[0] = 0;
}

TEST(events_go_inward_and_operations_outward) {
    spec = "a empty b echo";
    START(init);
    client = ferry_client_connect("test");
    SEND(client, "x");
    ferry_client_end(client);
    ASSERT_TRACE("a.open b.open a.read b.read b.write a.write b.close a.close");
    ASSERT_TAKES(client, "x");
    ck_assert(ferry_client_is_closed(client));
}

TEST(last_words_pass_the_encoders) {
    connect_to("a farewell");
    ferry_close(last_opened);
    ASSERT_TAKES(client, "bye");
    ASSERT_TRACE("a.write a.close");
}

TEST(typed_messages_pass_decoders_by) {
    connect_to("lines number pairs twice");
    SEND(client, "abc\n");
    ASSERT_TAKES(client, "******");
}

TEST(an_object_that_nobody_encodes_is_the_writers_error) {
    connect_to("a");
    ck_assert_int_eq(ferry_write_object(last_opened, "number", NULL), FERRY_EINVAL);
    ck_assert(ferry_is_open(last_opened));
}

TEST(state_is_zeroed_private_and_released_once) {
    connect_to("stateful a");
    ck_assert_ptr_null(ferry_state(last_opened));
    *(int *)ferry_state(ferry_find(last_opened, "stateful")) = 7;
    ferry_client *second = ferry_client_connect("test");
    ferry_client_reset(client);
    ferry_client_reset(second);
    ASSERT_TRACE("a.open a.close release(7) a.close release(0)");
}

TEST(handlers_are_added_where_asked) {
    connect_to("b");
    ferry_ctx *b = last_opened;
    ck_assert_ptr_null(ferry_add_last(b, "missing"));
    ck_assert(ferry_add_last(b, "echo") && ferry_add_before(b, "a") && ferry_add_after(b, "c"));
    SEND(client, "x");
    ASSERT_TRACE("a.open c.open a.read b.read c.read c.write b.write a.write");
    ck_assert_int_eq(ferry_remove(b), 0);
    ck_assert_int_eq(ferry_remove(b), FERRY_ECLOSED);
    ck_assert_ptr_null(ferry_find(last_opened, "b"));
    SEND(client, "x");
    ASSERT_TRACE("b.close a.read c.read c.write a.write");
}

TEST(a_pipeline_cannot_grow_without_end) {
    connect_to("a");
    int added = 0;
    while (added < 1000 && ferry_add_last(last_opened, "empty")) added++;
    ck_assert_int_eq(added, 63);
}

static int replace_lines(ferry_ctx *ctx) {
    return !ferry_replace(ferry_find(ctx, "lines"), "pairs");
}

static int add_then_remove(ferry_ctx *ctx) {
    return !ferry_add_before(ctx, "pairs") || ferry_remove(ferry_find(ctx, "lines"));
}

static int remove_then_add(ferry_ctx *ctx) {
    return ferry_remove(ferry_find(ctx, "lines")) || !ferry_add_before(ctx, "pairs");
}

static int (*const switches[])(ferry_ctx *ctx) = {replace_lines, add_then_remove, remove_then_add};

TEST_EACH(a_switch_of_decoders_works_wherever_input_is_split, COUNT_OF(switches)) {
    ferry_str input = FERRY_STR("one\n!\nab\ncde");
    on_line = switches[_i];
    connect_to("lines command");
    for (size_t split = 0; split <= input.len; split++) {
        client = ferry_client_connect("test");
        ferry_client_send(client, (ferry_str){input.ptr, split});
        ferry_client_send(client, text_after(input, split));
        ASSERT_TAKES(client, "[one][!][ab][\nc][de]");
    }
}

TEST(a_removed_decoder_hands_on_what_it_holds) {
    connect_to("a lines command");
    SEND(client, "half");
    ASSERT_TAKES(client, "");
    ferry_remove(ferry_find(last_opened, "lines"));
    ASSERT_TAKES(client, "[half]");
}

TEST(a_handler_can_remove_itself) {
    on_line = ferry_remove;
    connect_to("lines command echo");
    SEND(client, "a\n!\nb\n");
    ASSERT_TAKES(client, "[a][!]b");
}

static int pause_reading(ferry_ctx *ctx) {
    ferry_pause(ctx);
    return 0;
}

TEST(a_pause_holds_back_frames_and_the_end) {
    on_line = pause_reading;
    connect_to("a pairs lines command");
    SEND(client, "!\nx\n!\n");
    SEND(client, "y\n");
    ferry_client_end(client);
    ASSERT_TAKES(client, "[!]");
    ferry_resume(last_opened);
    ASSERT_TAKES(client, "[x][!]");
    ck_assert(!ferry_client_sees_end(client));
    ferry_resume(last_opened);
    ASSERT_TAKES(client, "[y]");
    ck_assert(ferry_client_is_closed(client));
}

TEST(a_decoder_is_told_what_it_has_seen_and_cannot_hoard) {
    connect_to("hoard");
    SEND(client, "ab");
    SEND(client, "cde");
    ASSERT_TRACE("0/2 2/5");
    ck_assert(!ferry_client_sees_end(client));
    ferry_client_send(client, repeated('x', 200000));
    ck_assert(ferry_client_sees_end(client));
}

TEST_EACH(a_decoders_failure_is_raised_and_closes, 2) {
    connect_to("hoard a");
    ferry_client_send(client, ferry_cstr(_i ? "+" : "-"));
    ASSERT_HAS(trace_text, _i ? "a.invalid(" : "a.protocol(");
    ck_assert(ferry_client_sees_end(client));
}

static int fire_at_the_decoder(ferry_ctx *ctx) {
    return ferry_fire_bytes(ferry_find(ctx, "empty"), FERRY_STR("again\n"));
}

TEST(bytes_that_are_fired_back_into_a_running_decoder_are_an_error) {
    connect_to("empty lines command a");
    on_line = fire_at_the_decoder;
    SEND(client, "!\n");
    ASSERT_TRACE("a.invalid(bytes were fired at a decoder from inside itself) a.close");
}

TEST(an_error_travels_inward_until_it_is_taken) {
    connect_to("a b c");
    ferry_ctx *b = ferry_find(last_opened, "b");
    ck_assert_int_eq(ferry_fire_error(b, FERRY_EIO, "soft"), FERRY_EIO);
    ASSERT_TRACE("b.io(soft)");
    ck_assert(ferry_is_open(b));
    ferry_fire_error(b, FERRY_EARGS, "hard");
    ferry_harness_advance(0);
    ASSERT_TRACE("b.args(hard) c.args(hard) c.close b.close a.close");
}

TEST(a_failed_open_closes_the_connection) {
    connect_to("refuse echo");
    SEND(client, "x");
    ASSERT_TAKES(client, "");
    ck_assert(ferry_client_sees_end(client));
}

static int finish_after_a_sleep(ferry_ctx *ctx) {
    ferry_sleep(100);
    ferry_finish(ctx);
    return 0;
}

TEST(a_finishing_connection_takes_no_input_and_closes_after_its_futures) {
    connect_to("lines command");
    on_line = finish_after_a_sleep;
    SEND(client, "!\nunread\n");
    ferry_harness_advance(50);
    ASSERT_TAKES(client, "[!]");
    ck_assert(!ferry_client_sees_end(client));
    ferry_harness_advance(100);
    ck_assert(ferry_client_sees_end(client));
}

TEST(timers_fire_on_time_and_can_be_restarted) {
    connect_to("a");
    ferry_timer_start(last_opened, 1, 100, 0);
    ferry_timer_start(last_opened, 2, 30, 40);
    ferry_timer_start(last_opened, 3, 10, 0);
    ferry_timer_start(last_opened, 3, 105, 0);
    ferry_timer_start(last_opened, 4, UINT64_MAX, 0);
    ferry_harness_advance(29);
    ASSERT_TRACE("");
    ferry_harness_advance(81);
    ASSERT_TRACE("timer2 timer2 timer1 timer3 timer2");
    ferry_timer_stop(last_opened, 2);
    ferry_harness_advance(100000);
    ASSERT_TRACE("");
}

static uint64_t tag_sum;

static int sum_timer(ferry_ctx *ctx, uint32_t tag) {
    tag_sum += tag;
    return 0;
}

static int init_with_sum(ferry_module *m) {
    FERRY_HANDLER(m, "sum", .arg = "sum", .open = spy_open, .timer = sum_timer);
    return ferry_pipeline(m, "test", "sum");
}

/* With a search through the handler's timers for each, this would not end in time. */
TEST(a_handler_can_have_very_many_timers) {
    enum { TIMERS = 500000 };
    START(init_with_sum);
    ferry_client_connect("test");
    for (uint32_t tag = 0; tag < TIMERS; tag++) ferry_timer_start(last_opened, tag, 10, 0);
    for (uint32_t tag = 1; tag < TIMERS; tag += 2) ferry_timer_stop(last_opened, tag);
    ferry_harness_advance(10);
    ck_assert_uint_eq(tag_sum, (uint64_t)(TIMERS / 2) * (TIMERS / 2 - 1));
}

TEST(timers_end_with_their_handler) {
    connect_to("empty a b");
    ferry_ctx *a = ferry_find(last_opened, "a");
    ck_assert_int_eq(ferry_timer_start(ferry_find(a, "empty"), 1, 1, 0), FERRY_EINVAL);
    ferry_timer_start(last_opened, 1, 10, 10);
    ferry_timer_start(a, 13, 20, 10);
    ferry_remove(last_opened);
    ferry_harness_advance(100);
    ASSERT_TRACE("b.close timer13 a.failed(the module reported a failure) a.close");
}

TEST(no_context_is_a_closed_connection) {
    connect_to("a");
    ck_assert_int_eq(ferry_write(NULL, FERRY_STR("x")), FERRY_ECLOSED);
    ck_assert_int_eq(ferry_fire_bytes(NULL, FERRY_STR("x")), FERRY_ECLOSED);
    ck_assert_int_eq(ferry_timer_start(NULL, 1, 1, 1), FERRY_ECLOSED);
    ck_assert_int_eq(ferry_remove(NULL), FERRY_ECLOSED);
    ck_assert_int_eq(ferry_notify(NULL, "x", NULL), FERRY_ECLOSED);
    ck_assert(!ferry_is_open(NULL) && !ferry_state(NULL) && !ferry_add_last(NULL, "a"));
    ck_assert_str_eq(ferry_peer_address(NULL), "");
    ck_assert_str_eq(ferry_peer_address(last_opened), "127.0.0.1");
}
