/* Outcomes that a module gives, from the loop or from a thread of its own. */
#include "shared/codec/writer.h"
#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/module/registry.h"
#include "worker/task/future.h"

#include <stdlib.h>

typedef struct posted {
    struct posted *next;
    ferry_future id;
    int code;
    size_t length;
    char outcome[];
} posted;

/* Newest first. Threads push, and the loop takes all at once. */
static _Atomic(posted *) mailbox;

static int promise_post(ferry_future id, int code, ferry_str outcome) {
    posted *p = malloc(sizeof *p + outcome.len);
    if (!p) return FERRY_ENOMEM;
    *p = (posted){atomic_load(&mailbox), id, code, outcome.len};
    memcpy(p->outcome, outcome.ptr, outcome.len);
    while (!atomic_compare_exchange_weak(&mailbox, &p->next, p)) continue;
    if (self.bells) bell_ring(&self.seat->bell, self.bells[self.index]);
    return 0;
}

static bool mailbox_has_work(void) {
    return atomic_load(&mailbox);
}

static void mailbox_run(void) {
    posted *oldest = NULL;
    for (posted *p = mailbox_has_work() ? atomic_exchange(&mailbox, NULL) : NULL, *next; p;
         p = next) {
        next = p->next;
        p->next = oldest;
        oldest = p;
    }
    for (posted *next; oldest; oldest = next) {
        next = oldest->next;
        future *f = future_find(oldest->id);
        if (f) future_complete(f, oldest->code, (ferry_str){oldest->outcome, oldest->length});
        free(oldest);
    }
}

void promise_start(void) {
    static turn_source source = {.has_work = mailbox_has_work, .run = mailbox_run};
    turn_add_source(&source);
}

ferry_future ferry_promise(void) {
    return self_on_loop ? future_new()->id : 0;
}

static int promise_complete(ferry_future id, int code, ferry_str outcome) {
    if (!self_on_loop) return promise_post(id, code, outcome);
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    return future_complete(f, code, outcome) ? 0 : FERRY_EDONE;
}

/* A damaged value fails the future, so that its listeners are not left waiting. */
static int promise_succeed(ferry_future id, const ferry_out *value) {
    int fault = writer_check(value, 1);
    int result = promise_complete(
        id, fault, fault ? FERRY_STR("the result is not one whole value") : ferry_out_bytes(value));
    return result ? result : fault;
}

static int promise_reject(ferry_future id, int code, const char *cause) {
    return promise_complete(id, code < 0 ? code : FERRY_EFAILED, ferry_cstr(cause));
}

static int promise_insist(int result) {
    if (result == FERRY_EDONE)
        log_limited(FERRY_WARN, "%s completed a promise that had its outcome already",
                    registry_label(scope_now().activity));
    return result;
}

int ferry_succeed(ferry_future promise, const ferry_out *value) {
    return promise_insist(promise_succeed(promise, value));
}

int ferry_reject(ferry_future promise, int code, const char *cause) {
    return promise_insist(promise_reject(promise, code, cause));
}

bool ferry_try_succeed(ferry_future promise, const ferry_out *value) {
    return promise_succeed(promise, value) == 0;
}

bool ferry_try_reject(ferry_future promise, int code, const char *cause) {
    return promise_reject(promise, code, cause) == 0;
}

bool ferry_cancel(ferry_future id) {
    future *f = future_find(id);
    return f && !f->uncancellable && future_complete(f, FERRY_ECANCELLED, FERRY_STR(""));
}

bool ferry_set_uncancellable(ferry_future id) {
    future *f = future_find(id);
    if (f) f->uncancellable = true;
    return f && f->status != FERRY_ECANCELLED;
}

ferry_future ferry_timeout(ferry_future id, uint64_t timeout) {
    future *f = future_find(id);
    if (f) future_set_deadline(f, turn_after(timeout));
    return id;
}
