/* Routes that run in a task worker. The loop packs the request into a task; the task builds an
 * exchange of its own around it, and its result is the response. */
#include "worker/protocols/http/blocking.h"

#include "worker/protocols/http/response.h"
#include "worker/task/task.h"

#include <netinet/in.h>
#include <stdio.h>

typedef struct offload {
    ferry_call task;
    ferry_future result; /* the task's promise, once the route has suspended */
    char peer[INET6_ADDRSTRLEN];
} offload;

static registry_kind blocking_kind = {.noun = "blocking route", .runnable = true};

const char *blocking_peer(const exchange *x) {
    return x->offload->peer;
}

static int result_pack(const exchange *x, ferry_str body, ferry_out *out) {
    ferry_put_array(out, 6);
    exchange_pack_response(x, out);
    return ferry_put_bin(out, body);
}

static void blocking_finish(ferry_call *call, int code, ferry_str outcome) {
    exchange *x = call->detail;
    ferry_out result = {0};
    if (x->fault) {
        code = FERRY_EINVAL;
        outcome = text_from(x->fault);
    } else if (!code) {
        code = result_pack(x, response_body_of(x, call, outcome), &result);
        outcome = code ? FERRY_STR("") : ferry_out_bytes(&result);
    }
    future *promise = future_find(x->offload->result);
    if (promise) future_complete(promise, code, outcome);
    writer_free(&result);
    exchange_free(x);
}

/* A route may be continued after its task has timed out, when the task's call is no more. */
static bool blocking_cancelled(const ferry_call *call) {
    const offload *o = ((const exchange *)call->detail)->offload;
    return (o->result && ferry_status(o->result) != FERRY_PENDING) || ferry_is_cancelled(&o->task);
}

const call_protocol blocking_calls = {
    .finish = blocking_finish, .cancelled = blocking_cancelled, .plain_replies = true};

static int blocking_unpack(exchange *x, ferry_call *task_call) {
    ferry_in *in = ferry_args(task_call);
    if (!(x->offload = exchange_alloc(x, sizeof *x->offload))) return FERRY_ENOMEM;
    *x->offload = (offload){.task = *task_call};
    x->called = x->route = ferry_call_arg(task_call);
    exchange_unpack_request(x, in);
    exchange_unpack_response(x, in);
    ferry_str address = ferry_get_str(in);
    snprintf(x->offload->peer, sizeof x->offload->peer, "%.*s", (int)address.len, address.ptr);
    x->body = ferry_get_str(in);
    return ferry_end(in);
}

static int blocking_run(ferry_call *task_call) {
    const route *r = ferry_call_arg(task_call);
    exchange *x = exchange_new();
    ferry_call call = {.args = reader_over(FERRY_STR("")),
                       .reply = &x->reply,
                       .arg = r->arg,
                       .protocol = &blocking_calls,
                       .detail = x,
                       .activity = task_call->activity};
    int code = blocking_unpack(x, task_call);
    if (!code) code = call_run(&call, r->fn);
    if (call.suspended) {
        if (!exchange_keep(x)) x->fault = "out of memory";
        x->offload->result = ferry_defer(task_call);
        return 0;
    }
    if (x->reply.values && !x->reply.plain) response_type_values(x);
    task_call->explained = call.explained;
    if (x->fault) code = ferry_fail(task_call, FERRY_EINVAL, x->fault);
    if (!code) code = result_pack(x, ferry_out_bytes(&x->reply), ferry_reply(task_call));
    exchange_free(x);
    return code;
}

static int blocking_answer(ferry_call *call) {
    ferry_in *result = ferry_args(call);
    if (!ferry_get_array(result)) return ferry_end(result);
    exchange_unpack_response(call->detail, result);
    ferry_append(ferry_reply(call), ferry_get_str(result));
    return ferry_end(result);
}

static int blocking_submit(ferry_call *call) {
    exchange *x = call->detail;
    ferry_out args = {0};
    exchange_pack_request(x, &args);
    exchange_pack_response(x, &args);
    writer_put_string(&args, ferry_peer_address(x->ctx));
    int code = ferry_put_bin(&args, ferry_http_body(call));
    x->body.len = 0;
    buffer_free(&x->collected);
    if (!code)
        code = ferry_await(call, submit_task(call->arg, ferry_out_bytes(&args), 0)->id,
                           blocking_answer, NULL);
    writer_free(&args);
    return code;
}

int ferry_blocking_route(ferry_module *m, const char *pattern_text, ferry_fn *fn, void *arg) {
    route *on_loop = router_add(m, pattern_text, fn, arg);
    if (!on_loop) return registry_error();
    route *in_task = memcpy(registry_alloc(sizeof *in_task), on_loop, sizeof *in_task);
    on_loop->fn = blocking_submit;
    on_loop->arg = task_add(m, &blocking_kind, pattern_text, blocking_run, in_task);
    return registry_error();
}
