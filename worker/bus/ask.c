/* Tasks that travel by the bus and run on an I/O loop: sending, running, and replying. */
#include "shared/base/recycler.h"
#include "shared/log/log.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/loop/turn.h"
#include "worker/task/call.h"
#include "worker/task/task.h"

#include <sys/param.h>

typedef struct open_ask {
    list link;
    future *future;
} open_ask;

static list open_asks = LIST_INIT(open_asks);
static recycler spare;

int ask_tell(record r, const char *name, const ferry_out *args) {
    r.name = ferry_cstr(name);
    r.payload = ferry_out_bytes(args);
    int fault = registry_find(&task_kind, r.name) ? writer_check(args, UINT32_MAX) : FERRY_EUNKNOWN;
    return fault ? fault : outbox_send(&r);
}

static void ask_forget(void *arg, int code) {
    list_remove(&((open_ask *)arg)->link);
    recycler_give(&spare, arg);
}

ferry_future ask_send(record r, const char *name, const ferry_out *args) {
    if (!self_on_loop) return 0;
    future *f = future_new();
    r.token = f->id;
    int code = ask_tell(r, name, args);
    if (code) {
        future_complete(
            f, code, code == FERRY_EUNKNOWN ? FERRY_STR("no task has that name") : FERRY_STR(""));
        return f->id;
    }
    open_ask *ask = recycler_take(&spare, sizeof *ask);
    ask->future = f;
    list_append(&open_asks, &ask->link);
    future_on_abandon(f, ask_forget, ask);
    future_set_deadline(f, turn_after(self.config->task_timeout));
    return f->id;
}

ferry_future ferry_broadcast(const char *name, const ferry_out *args) {
    return ask_send((record){.type = RECORD_BROADCAST}, name, args);
}

void ask_answered(ferry_future id, int code, ferry_str outcome) {
    future *f = future_find(id);
    if (f && f->abandon == ask_forget) future_complete(f, MIN(code, 0), outcome);
}

void ask_fail_all(void) {
    while (!list_empty(&open_asks))
        future_complete(CONTAINER_OF(open_asks.next, open_ask, link)->future, FERRY_ELOST,
                        FERRY_STR("this worker fell behind the bus, and missed the reply"));
}

static void ask_finish(ferry_call *call, int code, ferry_str outcome) {
    if (outcome.len > outbox_largest_payload()) {
        code = FERRY_ETOOBIG;
        outcome = FERRY_STR("the result is larger than max_message");
    }
    if (code) meter_fail(call->activity);
    if (call->token) {
        scope outer = scope_switch((scope){call_conn(call), call->activity});
        outbox_post(&(record){
            .type = RECORD_REPLY, .code = code, .token = call->token, .payload = outcome});
        scope_switch(outer);
    } else if (code) {
        log_limited(FERRY_WARN, "nobody listened to the failure of %s: %s: %.*s",
                    registry_label(call->activity), ferry_error_name(code), TEXT_ARGS(outcome));
        self_count(failures_unheard);
    }
}

void ask_refuse(const record *r, int code, const char *cause) {
    const entry *t = registry_find(&task_kind, r->name);
    ask_finish(&(ferry_call){.token = r->token, .activity = t ? t->id : 0}, code, text_from(cause));
}

void ask_run(ferry_ctx *ctx, const record *r) {
    static const call_protocol asks = {.finish = ask_finish};
    const task *t = registry_find(&task_kind, r->name);
    ferry_out reply = {0};
    ferry_call call = {.args = reader_over(r->payload),
                       .reply = &reply,
                       .ctx = ctx,
                       .protocol = &asks,
                       .token = r->token};
    if (!t) {
        ask_finish(&call, FERRY_EUNKNOWN,
                   FERRY_STR("the code that it reached has no task of that name"));
        return;
    }
    if (r->token && UNLIKELY(outbox_refuses())) {
        ask_finish(&call, FERRY_EBUSY, FERRY_STR("too many replies are waiting for the bus"));
        return;
    }
    call.arg = t->arg;
    call.activity = t->entry.id;
    int code = call_start(&call, &t->entry, t->fn);
    if (!call.suspended)
        ask_finish(&call, code, code ? call_cause(&call, code) : ferry_out_bytes(&reply));
    writer_free(&reply);
}
