/* Three kinds of actor, the tasks that run beside them, and methods that reach them by kind and
 * key. A "tally" lasts, a "brief" stops after 2 ms of idleness, and a "clock" publishes its ticks.
 */
#include "bus_testing.h"

typedef struct address {
    name kind;
    ferry_str key;
    name task;
} address;

static address address_read(ferry_in *args) {
    address to = {.kind = name_read(args)};
    to.key = ferry_get_str(args);
    to.task = name_read(args);
    return to;
}

static int send_to_actor(const void *to, const ferry_out *values) {
    const address *a = to;
    return ferry_actor_tell(a->kind.text, a->key, a->task.text, values);
}

static int actor_tell(ferry_call *call) {
    address to = address_read(ferry_args(call));
    return send_to_actor(&to, rest_of(ferry_args(call)));
}

static int actor_ask(ferry_call *call) {
    address to = address_read(ferry_args(call));
    ferry_future answer =
        ferry_actor_ask(to.kind.text, to.key, to.task.text, rest_of(ferry_args(call)));
    return ferry_await(call, answer, NULL, NULL);
}

static int actor_ask_after_gate(ferry_call *call) {
    gate_wait(ferry_get_str(ferry_args(call)));
    return actor_ask(call);
}

static int actor_stream(ferry_call *call) {
    address to = address_read(ferry_args(call));
    return stream_run(call, send_to_actor, &to);
}

/* Asks the tallies "FIRST" to "FIRST + 999" to count. */
static int count_a_thousand(ferry_call *call) {
    ferry_future answers[1000];
    uint32_t first = ferry_get_u32(ferry_args(call)), asked = 0;
    for (name key; asked < sizeof answers / sizeof *answers; asked++) {
        snprintf(key.text, sizeof key.text, "%u", first + asked);
        answers[asked] = ferry_actor_ask("tally", ferry_cstr(key.text), "count", NULL);
    }
    return ferry_await(call, ferry_all(answers, asked), NULL, NULL);
}

static ledger *ledger_of(ferry_call *call) {
    return ferry_state(ferry_call_ctx(call));
}

static int count(ferry_call *call) {
    return ferry_put_uint(ferry_reply(call), ++ledger_of(call)->count);
}

static int count_later(ferry_call *call) {
    return ferry_await(call, ferry_sleep(5), count, NULL);
}

static int count_and_stop(ferry_call *call) {
    ferry_close(ferry_call_ctx(call));
    return count(call);
}

static int describe(ferry_call *call) {
    ferry_ctx *ctx = ferry_call_ctx(call);
    ferry_out *reply = ferry_reply(call);
    ferry_put_array(reply, 6);
    ferry_put_str(reply, ferry_actor_key(ctx));
    ferry_put_uint(reply, ferry_handle_of(ctx));
    ferry_put_int(reply, getpid());
    ferry_put_uint(reply, ferry_generation());
    ferry_put_uint(reply, ledger_of(call)->count);
    return ferry_put_bool(reply, ferry_actor_was_reset(ctx));
}

static int listen_to(ferry_call *call) {
    return ferry_subscribe(ferry_call_ctx(call), ferry_get_str(ferry_args(call)));
}

static int slow_down(ferry_call *call) {
    ledger_of(call)->delay_us = ferry_get_u64(ferry_args(call));
    return 0;
}

/* Checks a numbered message, and passes its number on to the topic "forwarded". */
static int forward(ferry_call *call) {
    ledger *l = ledger_of(call);
    int code = ledger_enter(l, ferry_args(call));
    return code ? code : ferry_publish(FERRY_STR("forwarded"), numbered(0, ++l->count, 0));
}

static int dawdle(ferry_call *call) {
    ferry_str gate = ferry_get_str(ferry_args(call));
    gate_arrive(gate);
    if (!gate_is_open(gate)) usleep(20000);
    return count(call);
}

/* A task that needs two actors after it has stood at a gate. */
static int count_after_gate(ferry_call *call) {
    gate_wait(ferry_get_str(ferry_args(call)));
    ferry_future answers[] = {ferry_actor_ask("tally", FERRY_STR("loud"), "count", NULL),
                              ferry_actor_ask("tally", FERRY_STR("new"), "count", NULL)};
    return ferry_await(call, ferry_all(answers, 2), NULL, NULL);
}

static int report(ferry_call *call) {
    return ledger_report(ledger_of(call), call);
}

static int announce(const char *topic, ferry_ctx *ctx) {
    ferry_out *values = ferry_pack();
    ferry_put_uint(values, ((ledger *)ferry_state(ctx))->count);
    ferry_put_bool(values, ferry_actor_was_reset(ctx));
    return ferry_publish(ferry_cstr(topic), values);
}

static void brief_close(ferry_ctx *ctx) {
    announce("ended", ctx);
}

static void tally_close(ferry_ctx *ctx) {
    ferry_str key = ferry_actor_key(ctx);
    if (ferry_str_equal(key, FERRY_STR("loud"))) ferry_log(FERRY_INFO, "the loud tally has closed");
}

static int clock_open(ferry_ctx *ctx) {
    ferry_str key = ferry_actor_key(ctx);
    ferry_log(FERRY_INFO, "the clock \"%.*s\" has opened", (int)key.len, key.ptr);
    const char *fatal_gate = ferry_handler_arg(ctx);
    if (fatal_gate && gate_is_open(ferry_cstr(fatal_gate))) _exit(3);
    return ferry_timer_start(ctx, 0, 5, 5);
}

static int clock_tick(ferry_ctx *ctx, uint32_t tag) {
    ((ledger *)ferry_state(ctx))->count++;
    return announce("ticks", ctx);
}

FERRY_MODULE(m) {
    FERRY_ACTOR(m, "tally", 0, .state = LEDGER_STATE, .message = ledger_message,
                .close = tally_close);
    FERRY_ACTOR(m, "brief", 2, .state = LEDGER_STATE, .close = brief_close);
    FERRY_ACTOR(m, "clock", 2, .state = LEDGER_STATE,
                .arg = (void *)ferry_setting(m, "fatal_gate", NULL), .open = clock_open,
                .timer = clock_tick);
    const char *singleton = ferry_setting(m, "singleton", NULL);
    if (singleton) ferry_actor_singleton(m, "clock", singleton);

    method_and_twin(m, "actor_tell", actor_tell);
    method_and_twin(m, "actor_ask", actor_ask);
    method_and_twin(m, "actor_stream", actor_stream);
    method_and_twin(m, "count_a_thousand", count_a_thousand);
    ferry_blocking_method(m, "far_count_after_gate", count_after_gate, NULL);
    ferry_blocking_method(m, "far_actor_ask_after_gate", actor_ask_after_gate, NULL);
    ferry_task(m, "dawdle", dawdle, NULL);
    ferry_task(m, "count", count, NULL);
    ferry_task(m, "count_later", count_later, NULL);
    ferry_task(m, "count_and_stop", count_and_stop, NULL);
    ferry_task(m, "describe", describe, NULL);
    ferry_task(m, "listen_to", listen_to, NULL);
    ferry_task(m, "slow_down", slow_down, NULL);
    ferry_task(m, "forward", forward, NULL);
    return ferry_task(m, "report", report, NULL);
}
