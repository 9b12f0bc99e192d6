/* Methods that use a task worker. */
#include "bench.h"

/* The one relay in progress. */
static struct {
    uint64_t count, submitted, finished, sum;
    ferry_future reply;
} relay;

static int increment(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    uint64_t number = ferry_get_u64(args);
    if (ferry_end(args)) return FERRY_EARGS;
    return ferry_put_uint(ferry_reply(call), number + 1);
}

static void relay_collect(ferry_future task, void *arg);

static void relay_submit(void) {
    ferry_out *args = ferry_pack();
    ferry_put_uint(args, relay.submitted++);
    ferry_listen(ferry_submit("increment", args), relay_collect, NULL);
}

/* A failed task adds nothing, so the client sees a wrong sum. */
static void relay_collect(ferry_future task, void *arg) {
    relay.sum += ferry_get_u64(ferry_result(task));
    if (relay.submitted < relay.count) relay_submit();
    if (++relay.finished < relay.count) return;
    ferry_out *sum = ferry_pack();
    ferry_put_uint(sum, relay.sum);
    ferry_succeed(relay.reply, sum);
}

/* relay(count, width): runs `count` tasks, `width` at a time, and returns the sum of the results.
 */
static int relay_start(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    uint64_t count = ferry_get_u64(args), width = ferry_get_u64(args);
    if (ferry_end(args) || !width || width > count) return FERRY_EARGS;
    if (relay.finished < relay.count) return FERRY_EBUSY;
    relay.count = count;
    relay.submitted = relay.finished = relay.sum = 0;
    relay.reply = ferry_defer(call);
    while (relay.submitted < width) relay_submit();
    return 0;
}

static int flood_write(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    ferry_handle to = ferry_get_u64(args);
    uint64_t count = ferry_get_u64(args);
    int status = ferry_end(args);
    for (uint64_t i = 0; i < count && !status; i++) {
        ferry_out *tick = ferry_pack();
        ferry_put_bin(tick, piece_get(i));
        status = ferry_send_notification(to, "tick", tick);
    }
    return status;
}

/* flood(count): a task worker sends the caller that many notifications of 64 bytes. */
static int flood_start(ferry_call *call) {
    ferry_out *args = ferry_pack();
    ferry_put_uint(args, ferry_handle_of(ferry_call_ctx(call)));
    ferry_copy(args, ferry_args(call));
    return ferry_post("flood_write", args);
}

/* carry(value): takes the value to a task worker and back. */
static int carry(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_args(call));
    return ferry_end(ferry_args(call));
}

int tasks_register(ferry_module *m) {
    ferry_blocking_method(m, "carry", carry, NULL);
    ferry_task(m, "flood_write", flood_write, NULL);
    ferry_method(m, "flood", flood_start, NULL);
    ferry_task(m, "increment", increment, NULL);
    return ferry_method(m, "relay", relay_start, NULL);
}
