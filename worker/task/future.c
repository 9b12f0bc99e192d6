/* Futures: their slots, their outcomes, and the queue in which their listeners run. */
#include "worker/task/future.h"

#include "shared/base/recycler.h"
#include "shared/codec/reader.h"
#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/module/registry.h"

enum { SLAB_FUTURES = 64, INDEX_BITS = 26 };

#define SERIAL_STEP ((uint64_t)1 << INDEX_BITS)

struct listener {
    listener *next;
    ferry_listener *fn;
    void *arg;
    scope scope;
};

uint32_t future_turnover;

static future **slabs;
static uint32_t slot_count;
static future *free_slots, *queue, **queue_end = &queue;
static recycler spare_listeners;
static list *holder;

static future *slot_at(uint32_t index) {
    return &slabs[index / SLAB_FUTURES][index % SLAB_FUTURES];
}

static void slots_grow(void) {
    size_t slab = slot_count / SLAB_FUTURES;
    MUST(slot_count < SERIAL_STEP);
    if (!(slab & (slab - 1))) slabs = must_resize(slabs, (slab * 2 + 1) * sizeof(future *));
    slabs[slab] = must_alloc(SLAB_FUTURES * sizeof(future));
    for (uint32_t i = SLAB_FUTURES; i--;) {
        future *f = &slabs[slab][i];
        f->id = SERIAL_STEP + slot_count + i;
        f->next = free_slots;
        free_slots = f;
    }
    slot_count += SLAB_FUTURES;
}

/* With thousands in flight, the next one has left the nearest caches. NULL is harmless. */
static inline void future_prefetch(const future *f) {
    for (uintptr_t at = 0; at < sizeof *f; at += 64)
        __builtin_prefetch((void *)((uintptr_t)f + at), 1);
}

/* A free slot has no `listeners_end`, and the id that its next future will have. */
future *future_new(void) {
    MUST(self_on_loop);
    if (UNLIKELY(!free_slots)) slots_grow();
    future *f = free_slots;
    free_slots = f->next;
    future_prefetch(free_slots);
    scope now = scope_now();
    f->status = FERRY_PENDING;
    f->heard = f->uncancellable = false;
    f->activity = now.activity;
    f->listeners_end = &f->listeners;
    conn_pin(f->owner = now.conn);
    f->keeps = holder != NULL;
    if (UNLIKELY(holder)) list_append(holder, &f->held);
    return f;
}

static void future_free(future *f) {
    if (UNLIKELY(f->status && !f->heard && f->status != FERRY_ECANCELLED)) {
        log_limited(FERRY_WARN, "nobody listened to the failure of a future of %s: %s: %s",
                    registry_label(f->activity), ferry_error_name(f->status), ferry_cause(f->id));
        self_count(failures_unheard);
    }
    buffer_free(&f->large);
    f->id += f->id + SERIAL_STEP < SERIAL_STEP ? 2 * SERIAL_STEP : SERIAL_STEP;
    f->listeners_end = NULL;
    f->next = free_slots;
    free_slots = f;
}

future *future_find(ferry_future id) {
    uint32_t index = (uint32_t)(id % SERIAL_STEP);
    if (UNLIKELY(!self_on_loop || index >= slot_count)) return NULL;
    future *f = slot_at(index);
    return LIKELY(f->id == id && f->listeners_end) ? f : NULL;
}

static void future_enqueue(future *f) {
    if (f->queued || f->status == FERRY_PENDING) return;
    f->queued = true;
    future_turnover++;
    f->next = NULL;
    *queue_end = f;
    queue_end = &f->next;
}

static int future_store(future *f, ferry_str outcome) {
    bool fits = outcome.len < sizeof f->small;
    char *room = fits ? f->small : buffer_reserve(&f->large, outcome.len + 1);
    f->small_length = fits ? (uint8_t)outcome.len : 0;
    if (!room) return FERRY_ENOMEM;
    *text_put_fresh(room, outcome) = 0;
    if (!fits) buffer_commit(&f->large, outcome.len);
    return 0;
}

bool future_complete(future *f, int code, ferry_str outcome) {
    if (f->status != FERRY_PENDING) return false;
    f->status = future_store(f, outcome) ? FERRY_ENOMEM : code;
    timer_stop(&f->deadline);
    future_enqueue(f);
    void (*abandon)(void *, int) = f->abandon;
    f->abandon = NULL;
    if (abandon) abandon(f->abandon_arg, code);
    return true;
}

void future_deliver_loan(future *f, future_loan loan) {
    MUST(future_deliver(f, 0, FERRY_STR("")));
    f->loan = loan;
    f->borrows = true;
}

static bool future_reads_loan(const future *f) {
    return UNLIKELY(f->borrows) && !f->large.data && !f->status;
}

static void future_end_loan(future *f) {
    f->borrows = false;
    f->loan.give_back(f->loan.arg);
}

ferry_future future_done(int code, const char *cause) {
    if (!self_on_loop) return 0;
    future *f = future_new();
    future_complete(f, code, ferry_cstr(cause));
    return f->id;
}

ferry_str future_outcome(const future *f) {
    if (future_reads_loan(f)) return f->loan.value;
    ferry_str stored =
        f->large.data ? buffer_bytes(&f->large) : (ferry_str){f->small, f->small_length};
    if (LIKELY(stored.len)) return stored;
    return f->status ? text_from(problem_describe(f->status)) : FERRY_STR("\xc0");
}

static void future_expire(timer *t) {
    future_complete(CONTAINER_OF(t, future, deadline), FERRY_ETIMEOUT, FERRY_STR(""));
}

void future_set_deadline(future *f, uint64_t deadline) {
    if (timer_running(&f->deadline) && f->deadline.deadline <= deadline) return;
    f->deadline.fire = future_expire;
    if (f->status == FERRY_PENDING) timer_start(&f->deadline, deadline);
}

void future_disown(future *f) {
    conn_unpin(f->owner);
    f->owner = NULL;
}

uint32_t future_pins_on(const future *f, const conn *c) {
    uint32_t pins = f->owner == c;
    for (const listener *l = f->listeners; l; l = l->next) pins += l->scope.conn == c;
    return pins;
}

void future_listen(future *f, ferry_listener *fn, void *arg) {
    listener *l = recycler_take(&spare_listeners, sizeof *l);
    *l = (listener){NULL, fn, arg, scope_now()};
    conn_pin(l->scope.conn);
    *f->listeners_end = l;
    f->listeners_end = &l->next;
    future_enqueue(f);
}

int ferry_listen(ferry_future id, ferry_listener *fn, void *arg) {
    future *f = future_find(id);
    if (UNLIKELY(!f || !fn)) return f ? FERRY_EINVAL : FERRY_ESTALE;
    future_listen(f, fn, arg);
    return 0;
}

static listener listener_unlink(future *f, listener **link) {
    listener taken = **link;
    recycler_give(&spare_listeners, *link);
    *link = taken.next;
    if (!taken.next) f->listeners_end = link;
    return taken;
}

int ferry_unlisten(ferry_future id, ferry_listener *fn, void *arg) {
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    for (listener **link = &f->listeners; *link; link = &(*link)->next) {
        if ((*link)->fn != fn || (*link)->arg != arg) continue;
        conn_unpin(listener_unlink(f, link).scope.conn);
        return 0;
    }
    return FERRY_EUNKNOWN;
}

/* Returns whether the time is spent. Listeners that are left then run first next time. */
static bool future_notify(future *f, bool (*is_spent)(void)) {
    while (f->listeners) {
        listener l = listener_unlink(f, &f->listeners);
        f->heard = true;
        scope outer = scope_switch(l.scope);
        l.fn(f->id, l.arg);
        scope_switch(outer);
        conn_unpin(l.scope.conn);
        if (is_spent()) return true;
    }
    return false;
}

void future_run_listeners(bool (*is_spent)(void)) {
    for (bool spent = false; queue && !spent;) {
        future *f = queue;
        if (!(queue = f->next)) queue_end = &queue;
        future_prefetch(queue);
        __builtin_prefetch(f->listeners);
        spent = future_notify(f, is_spent);
        if (UNLIKELY(f->listeners)) {
            if (!(f->next = queue)) queue_end = &f->next;
            queue = f;
            break;
        }
        f->queued = false;
        if (UNLIKELY(f->borrows)) future_end_loan(f);
        future_disown(f);
        if (!f->keeps) future_free(f);
    }
}

bool future_has_work(void) {
    return queue;
}

void future_cancel_all(void) {
    for (uint32_t i = 0; i < slot_count; i++)
        if (slot_at(i)->listeners_end)
            future_complete(slot_at(i), FERRY_ECANCELLED, FERRY_STR("the worker is stopping"));
    /* Bounded, for a listener that always starts something new. */
    for (uint32_t rounds = slot_count; queue && rounds; rounds--) future_run_listeners(turn_spent);
}

int ferry_status(ferry_future id) {
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    f->heard |= f->status != FERRY_PENDING;
    return f->status;
}

ferry_in *ferry_result(ferry_future id) {
    static ferry_in in;
    int status = ferry_status(id);
    in = reader_over(status ? FERRY_STR("") : future_outcome(future_find(id)));
    in.error = status == FERRY_PENDING ? FERRY_EINVAL : status;
    return &in;
}

const char *ferry_cause(ferry_future id) {
    const future *f = future_find(id);
    if (!f) return problem_describe(FERRY_ESTALE);
    return f->status < 0 ? future_outcome(f).ptr : "";
}

int ferry_keep(ferry_future id) {
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    if (future_reads_loan(f)) f->status = future_store(f, f->loan.value);
    f->keeps++;
    return 0;
}

int ferry_release(ferry_future id) {
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    if (f->keeps == (f->held.next != NULL)) return FERRY_EINVAL;
    if (--f->keeps == 0) future_enqueue(f);
    return 0;
}

list *future_hold_new(list *next) {
    list *previous = holder;
    holder = next;
    return previous;
}

void future_let_go(future *f) {
    if (!f->held.next) return;
    list_remove(&f->held);
    f->held.next = NULL;
    ferry_release(f->id);
}
