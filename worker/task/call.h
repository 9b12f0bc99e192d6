/* One run of a method, route or task, whichever protocol it came by. */
#pragma once

#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/metrics/meter.h"
#include "worker/pipeline/pipeline.h"

/* How a suspended call ends. A call that returns without suspending is its caller's to answer. */
typedef struct call_protocol {
    /* Runs once. For a success the outcome is what the reply holds, which may be nothing, and
     * otherwise it is the cause. The connection may have closed meanwhile. */
    void (*finish)(ferry_call *call, int code, ferry_str outcome);
    /* Optional. Runs each time the call suspends, while its arguments are still there. */
    void (*suspend)(ferry_call *call, ferry_future awaited);
    bool plain_replies; /* a reply may hold bytes from ferry_append, and is not checked */
    bool (*cancelled)(const ferry_call *call); /* optional: answers ferry_is_cancelled */
} call_protocol;

struct ferry_call {
    ferry_in args;
    ferry_out *reply;
    ferry_ctx *ctx; /* NULL in a task worker */
    void *arg;
    const call_protocol *protocol;
    uint64_t token; /* these two are the protocol's own, and last as long as the call */
    void *detail;
    uint64_t stopwatch;    /* 0 unless it is being timed */
    ferry_future deferred; /* while it is suspended: the promise from ferry_defer, or 0 */
    uint32_t activity;
    bool suspended; /* a copy carries on, so this one must not be answered */
    bool explained; /* by ferry_fail */
};

/* NULL in a task worker, and in a broadcast. */
static inline conn *call_conn(const ferry_call *call) {
    return call->ctx ? call->ctx->conn : NULL;
}

/* Returns the failure's code. It rejects the promise of a deferred call, which nobody would keep.
 */
int call_failed(const ferry_call *call, int code);

/* The code that the call's function returned, or else the reply's own fault. */
static inline int call_verdict(const ferry_call *call, int code) {
    if (UNLIKELY(code)) return call_failed(call, code);
    return call->protocol->plain_replies ? call->reply->error : writer_check(call->reply, 1);
}

static inline int call_run(ferry_call *call, ferry_fn *fn) {
    scope outer = scope_switch((scope){call_conn(call), call->activity});
    int code = fn(call);
    scope_switch(outer);
    return call_verdict(call, code);
}

/* Calls the function, for a call that meter_count has picked to be timed. */
int call_time(ferry_call *call, ferry_fn *fn);

/* call_run for a call's first function. It counts as a call of the entry, which is its activity. */
static inline int call_start(ferry_call *call, const entry *e, ferry_fn *fn) {
    scope outer = scope_switch((scope){call_conn(call), call->activity});
    int code = UNLIKELY(meter_count(e->meter)) ? call_time(call, fn) : fn(call);
    scope_switch(outer);
    return call_verdict(call, code);
}

/* The cause of a failure that call_run has just returned. */
ferry_str call_cause(const ferry_call *call, int code);
