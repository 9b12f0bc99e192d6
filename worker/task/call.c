/* What a module may do with a call: read it, answer it, or suspend it. */
#define FERRY_NO_INLINE
#include "worker/task/call.h"

#include "shared/base/recycler.h"
#include "worker/pipeline/handler.h"
#include "worker/task/future.h"

#include <stdio.h>

typedef struct suspension {
    ferry_call call;
    ferry_fn *next;
} suspension;

static recycler spare;
static char explanation[1024];

_Static_assert(offsetof(ferry_call, args) == 0 && offsetof(ferry_in, end) == sizeof(void *) &&
                   offsetof(ferry_in, error) == 2 * sizeof(void *) &&
                   offsetof(ferry_call, reply) == 3 * sizeof(void *),
               "modules have this layout in their code");

ferry_in *ferry_args(ferry_call *call) {
    return &call->args;
}

ferry_out *ferry_reply(ferry_call *call) {
    return call->reply;
}

void *ferry_call_arg(const ferry_call *call) {
    return call->arg;
}

ferry_ctx *ferry_call_ctx(const ferry_call *call) {
    return call->ctx;
}

void *ferry_call_state(ferry_call *call, const char *name) {
    ferry_ctx *found = ferry_find(call->ctx, name);
    if (found) return ferry_state(found);
    const handler *missing = handler_find(name);
    return missing && !missing->is_actor ? ferry_state(ferry_add_last(call->ctx, name)) : NULL;
}

bool ferry_is_cancelled(const ferry_call *call) {
    if (call->protocol->cancelled) return call->protocol->cancelled(call);
    return call->ctx && !ferry_is_open(call->ctx);
}

int ferry_fail(ferry_call *call, int code, const char *cause) {
    if (cause && cause != explanation) snprintf(explanation, sizeof explanation, "%s", cause);
    call->explained = cause;
    return code < 0 ? code : FERRY_EFAILED;
}

ferry_str call_cause(const ferry_call *call, int code) {
    if (call->explained) return text_from(explanation);
    if (code == FERRY_EINVAL && writer_check(call->reply, 1) == code)
        return FERRY_STR("the reply is not one whole value");
    return text_from(problem_describe(code));
}

int call_time(ferry_call *call, ferry_fn *fn) {
    call->stopwatch = meter_begin(call->activity);
    int code = fn(call);
    if (call->stopwatch && !call->suspended) meter_end(call->activity, call->stopwatch);
    call->stopwatch = 0;
    return code;
}

static void call_continue(ferry_call *call, ferry_fn *next, const future *awaited) {
    ferry_out reply = {0};
    call->reply = &reply;
    call->args = reader_over(awaited->status ? FERRY_STR("") : future_outcome(awaited));
    call->args.error = awaited->status;
    int code = call_run(call, next);
    if (!call->suspended) {
        bool passed_on = code == awaited->status && !call->explained;
        ferry_str cause = passed_on ? future_outcome(awaited) : call_cause(call, code);
        call->protocol->finish(call, code, code ? cause : ferry_out_bytes(&reply));
    }
    writer_free(&reply);
}

static void call_resume(ferry_future id, void *arg) {
    suspension *s = arg;
    const future *awaited = future_find(id);
    conn *c = call_conn(&s->call);
    if (s->next)
        call_continue(&s->call, s->next, awaited);
    else
        s->call.protocol->finish(&s->call, awaited->status, future_outcome(awaited));
    if (UNLIKELY(s->call.stopwatch) && !s->call.suspended)
        meter_end(s->call.activity, s->call.stopwatch);
    recycler_give(&spare, s);
    if (c && --c->calls < c->endpoint->limits->max_calls && UNLIKELY(c->pauses))
        conn_resume(c, PAUSE_CALLS);
}

int ferry_await(ferry_call *call, ferry_future id, ferry_fn *next, void *arg) {
    future *awaited = future_find(id);
    if (UNLIKELY(call->suspended)) return FERRY_EINVAL;
    if (UNLIKELY(!awaited)) return FERRY_ESTALE;

    if (call->protocol->suspend) call->protocol->suspend(call, id);
    suspension *s = recycler_take(&spare, sizeof *s);
    s->call = (ferry_call){.ctx = call->ctx,
                           .arg = arg,
                           .protocol = call->protocol,
                           .token = call->token,
                           .detail = call->detail,
                           .stopwatch = call->stopwatch,
                           .activity = call->activity};
    s->next = next;
    call->suspended = true;
    call->deferred = 0;
    future_listen(awaited, call_resume, s);

    conn *c = call_conn(call);
    if (c && UNLIKELY(++c->calls >= c->endpoint->limits->max_calls)) conn_pause(c, PAUSE_CALLS);
    return 0;
}

ferry_future ferry_defer(ferry_call *call) {
    if (call->suspended) return 0;
    ferry_future promise = ferry_promise();
    ferry_await(call, promise, NULL, NULL);
    return call->deferred = promise;
}

int call_failed(const ferry_call *call, int code) {
    if (code > 0) code = FERRY_EFAILED;
    future *promise = call->suspended ? future_find(call->deferred) : NULL;
    if (promise) future_complete(promise, code, call_cause(call, code));
    return code;
}
