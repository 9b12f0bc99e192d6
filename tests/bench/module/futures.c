/* Methods that wait: for a timer, another server, other futures, or a descriptor. */
#include "bench.h"

#include <fcntl.h>
#include <unistd.h>

enum { DEADLINE_MS = 1000, PROMISES_AT_ONCE = 512 };

static int pipe_ends[2];

/* later(milliseconds): returns nil after that long. */
static int later(ferry_call *call) {
    uint32_t delay = ferry_get_u32(ferry_args(call));
    if (ferry_end(ferry_args(call))) return FERRY_EARGS;
    return ferry_await(call, ferry_sleep(delay), NULL, NULL);
}

/* forward(a, b): returns what `add` does upstream. All callers share one connection. */
static int forward(ferry_call *call) {
    ferry_ctx *upstream = ferry_outbound(NULL, "upstream");
    if (!upstream) {
        ferry_connect(NULL, "upstream", ferry_call_arg(call));
        upstream = ferry_outbound(NULL, "upstream");
    }
    ferry_out *terms = ferry_pack();
    ferry_copy(terms, ferry_args(call));
    ferry_copy(terms, ferry_args(call));
    return ferry_await(call, ferry_rpc_call(upstream, "add", terms), NULL, NULL);
}

static ferry_future promise_give(ferry_future promise, int64_t number) {
    ferry_out *value = ferry_pack();
    ferry_put_int(value, number);
    ferry_succeed(promise, value);
    return promise;
}

static ferry_future terms_sum(ferry_future both, void *arg) {
    ferry_in *terms = ferry_result(both);
    int64_t sum = 0;
    for (uint32_t count = ferry_get_array(terms); count--;) sum += ferry_get_i32(terms);
    return promise_give(ferry_promise(), sum);
}

/* combine(a, b): waits for a promise of each, then adds them, all within a deadline. */
static int combine(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    int64_t a = ferry_get_i32(args), b = ferry_get_i32(args);
    if (ferry_end(args)) return FERRY_EARGS;
    ferry_future terms[] = {ferry_promise(), ferry_promise()};
    ferry_future sum = ferry_timeout(ferry_then(ferry_all(terms, 2), terms_sum, NULL), DEADLINE_MS);
    promise_give(terms[0], a);
    promise_give(terms[1], b);
    return ferry_await(call, sum, NULL, NULL);
}

static void pipe_read(ferry_ctx *ctx, int fd, int events, void *arg) {
    ferry_future promises[PROMISES_AT_ONCE];
    ssize_t count = read(fd, promises, sizeof promises) / (ssize_t)sizeof *promises;
    for (ssize_t i = 0; i < count; i++) ferry_succeed(promises[i], NULL);
}

static int pipe_start(void) {
    if (pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC)) return FERRY_EIO;
    return ferry_poll(NULL, pipe_ends[0], FERRY_READABLE, pipe_read, NULL);
}

/* piped(): returns nil when its promise has come through a pipe, as a library's answer would. */
static int piped(ferry_call *call) {
    int code = pipe_ends[1] ? 0 : pipe_start();
    if (code) return code;
    ferry_future promise = ferry_defer(call);
    return write(pipe_ends[1], &promise, sizeof promise) < 0 ? FERRY_EIO : 0;
}

int futures_register(ferry_module *m) {
    ferry_method(m, "later", later, NULL);
    ferry_method(m, "forward", forward, (void *)ferry_setting(m, "upstream", ""));
    ferry_method(m, "combine", combine, NULL);
    return ferry_method(m, "piped", piped, NULL);
}
