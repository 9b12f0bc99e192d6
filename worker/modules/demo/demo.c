/* The demo module: a tour of the API, and the subject of the benchmarks. */
#include "web.h"

#include <errno.h>
#include <ferry.h>
#include <time.h>
#include <unistd.h>

static int add(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    int64_t a = ferry_get_i64(args), b = ferry_get_i64(args), sum;
    if (ferry_end(args)) return ferry_fail(call, FERRY_EARGS, "add takes two integers");
    if (__builtin_add_overflow(a, b, &sum))
        return ferry_fail(call, FERRY_EARGS, "the sum overflows");
    return ferry_put_int(ferry_reply(call), sum);
}

static int echo(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_args(call));
    return ferry_end(ferry_args(call));
}

static int pid(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), getpid());
}

/* Counts in the state of the handler that its argument names: a connection's, or a room's. */
static int count(ferry_call *call) {
    uint64_t *calls = ferry_call_state(call, ferry_call_arg(call));
    return calls ? ferry_put_uint(ferry_reply(call), ++*calls) : FERRY_EINVAL;
}

static int count_save(const void *state, ferry_out *out, uint32_t version) {
    return ferry_put_uint(out, *(const uint64_t *)state);
}

static int count_restore(void *state, ferry_in *in, uint32_t version) {
    *(uint64_t *)state = ferry_get_u64(in);
    return ferry_end(in);
}

static int work(ferry_call *call) {
    uint32_t ms = ferry_get_u32(ferry_args(call));
    if (ferry_end(ferry_args(call)))
        return ferry_fail(call, FERRY_EARGS, "work takes milliseconds");
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (ms && nanosleep(&left, &left) && errno == EINTR) continue;
    return ferry_put_uint(ferry_reply(call), ms);
}

static int subscribe(ferry_call *call) {
    ferry_str topic = ferry_get_str(ferry_args(call));
    if (ferry_end(ferry_args(call)))
        return ferry_fail(call, FERRY_EARGS, "subscribe takes a topic");
    return ferry_subscribe(ferry_call_ctx(call), topic);
}

static int publish(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    ferry_str topic = ferry_get_str(args);
    ferry_out *value = ferry_pack();
    ferry_copy(value, args);
    if (ferry_end(args)) return ferry_fail(call, FERRY_EARGS, "publish takes a topic and a value");
    return ferry_publish(topic, value);
}

static int incr(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call));
    if (ferry_end(ferry_args(call))) return ferry_fail(call, FERRY_EARGS, "incr takes a key");
    int64_t sum;
    int code = ferry_table_increment(key, 1, 0, &sum);
    return code ? code : ferry_put_int(ferry_reply(call), sum);
}

static int visit(ferry_call *call) {
    ferry_str room = ferry_get_str(ferry_args(call));
    if (ferry_end(ferry_args(call)))
        return ferry_fail(call, FERRY_EARGS, "visit takes a room's name");
    return ferry_await(call, ferry_actor_ask("demo-room", room, "demo-visit", NULL), NULL, NULL);
}

static int frame_echo(ferry_ctx *ctx, ferry_msg *frame) {
    return ferry_write_msg(ctx, frame);
}

FERRY_MODULE(m) {
    ferry_method(m, "add", add, NULL);
    ferry_method(m, "echo", echo, NULL);
    ferry_method(m, "pid", pid, NULL);
    ferry_state_spec counter = {
        .size = sizeof(uint64_t), .version = 1, .save = count_save, .restore = count_restore};
    FERRY_HANDLER(m, "demo-count", .state = counter);
    ferry_method(m, "count", count, "demo-count");
    ferry_blocking_method(m, "work", work, NULL);

    ferry_method(m, "subscribe", subscribe, NULL);
    ferry_method(m, "publish", publish, NULL);
    ferry_method(m, "incr", incr, NULL);
    FERRY_ACTOR(m, "demo-room", 0, .state = counter);
    ferry_task(m, "demo-visit", count, "demo-room");
    ferry_method(m, "visit", visit, NULL);

    web_register(m);

    ferry_length_field length = {.width = 4};
    ferry_framing_length(m, "demo-frames", &length, sizeof length);
    FERRY_HANDLER(m, "demo-frame-echo", .read = frame_echo);
    return ferry_pipeline(m, "frames", "demo-frames demo-frame-echo");
}
