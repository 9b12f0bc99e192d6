/* Methods that show when listeners and scheduled calls run, how long futures last, and what
 * misuse returns. */
#include <ferry.h>
#include <unistd.h>

static char trace[16];
static size_t traced;
static ferry_future reply;

static void trace_add(void *letter) {
    trace[traced++] = *(const char *)letter;
}

static void trace_hear(ferry_future future, void *letter) {
    trace_add(letter);
}

static void trace_send(void *arg) {
    ferry_out *out = ferry_pack();
    ferry_put_str(out, (ferry_str){trace, traced});
    ferry_succeed(reply, out);
}

static void trace_start(ferry_call *call) {
    traced = 0;
    reply = ferry_defer(call);
    ferry_schedule(30, trace_send, NULL);
}

static int listener_order(ferry_call *call) {
    static char removed[] = "x";
    trace_start(call);
    ferry_future promise = ferry_promise();
    ferry_listen(promise, trace_hear, "a");
    ferry_listen(promise, trace_hear, removed);
    ferry_listen(promise, trace_hear, "b");
    ferry_unlisten(promise, trace_hear, removed);
    trace_add(ferry_try_succeed(promise, NULL) ? "+" : "-");
    trace_add(ferry_try_reject(promise, FERRY_EFAILED, "late") ? "+" : "-");
    ferry_listen(promise, trace_hear, "c");
    trace_add(".");
    return 0;
}

static int schedule_order(ferry_call *call) {
    ferry_schedule(10, trace_add, "c");
    ferry_schedule(0, trace_add, "a");
    ferry_cancel(ferry_schedule(5, trace_add, "x"));
    ferry_schedule(0, trace_add, "b");
    trace_start(call);
    trace_add(".");
    return 0;
}

static void spin(void *arg) {
    if (ferry_now() < *(const uint64_t *)arg) ferry_schedule(0, spin, arg);
}

static void spin_listen(ferry_future done, void *arg) {
    if (ferry_now() >= *(const uint64_t *)arg) return;
    ferry_future next = ferry_promise();
    ferry_succeed(next, NULL);
    ferry_listen(next, spin_listen, arg);
}

/* spin(ms, listening) keeps a call or a listener due for that long, or with 0 no longer. */
static int spin_for(ferry_call *call) {
    static uint64_t until;
    until = ferry_now() + ferry_get_u32(ferry_args(call));
    if (ferry_get_bool(ferry_args(call)))
        spin_listen(0, &until);
    else
        spin(&until);
    return 0;
}

static int dawdled;

static void dawdle(ferry_future done, void *arg) {
    usleep(1000);
    dawdled++;
}

static void dawdled_reply(void *arg) {
    ferry_out *count = ferry_pack();
    ferry_put_int(count, dawdled);
    ferry_succeed(reply, count);
}

/* Makes many slow listeners due, and returns how many have run when the poll has ended. */
static int dawdlers(ferry_call *call) {
    ferry_future done = ferry_promise();
    for (int i = 0; i < 40; i++) ferry_listen(done, dawdle, NULL);
    ferry_schedule(0, dawdled_reply, NULL);
    reply = ferry_defer(call);
    return ferry_succeed(done, NULL);
}

static ferry_future kept;

static int keep(ferry_call *call) {
    ferry_out *value = ferry_pack();
    ferry_copy(value, ferry_args(call));
    kept = ferry_promise();
    ferry_keep(kept);
    return ferry_succeed(kept, value);
}

static int release(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_result(kept));
    return ferry_release(kept);
}

static int put_code(ferry_call *call, int code) {
    return ferry_put_str(ferry_reply(call), ferry_cstr(ferry_error_name(code)));
}

/* The future of the last schedule_order() or listener_order() is long gone. */
static int use_stale(ferry_call *call) {
    ferry_put_array(ferry_reply(call), 3);
    put_code(call, ferry_status(reply));
    put_code(call, ferry_listen(reply, trace_hear, "x"));
    return put_code(call, ferry_keep(reply));
}

static int use_connection(ferry_call *call) {
    if (ferry_call_state(call, "lines")) return FERRY_EFAILED;
    return put_code(call, ferry_write(ferry_call_ctx(call), FERRY_STR("x")));
}

FERRY_MODULE(m) {
    ferry_method(m, "listener_order", listener_order, NULL);
    ferry_method(m, "schedule_order", schedule_order, NULL);
    ferry_method(m, "spin", spin_for, NULL);
    ferry_method(m, "dawdlers", dawdlers, NULL);
    ferry_method(m, "keep", keep, NULL);
    ferry_method(m, "release", release, NULL);
    ferry_method(m, "use_stale", use_stale, NULL);
    return ferry_blocking_method(m, "use_connection", use_connection, NULL);
}
