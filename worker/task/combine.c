/* Futures made of other futures. Abandoning one cancels the futures that it still waits for. */
#include "shared/base/recycler.h"
#include "shared/codec/writer.h"
#include "worker/task/future.h"

#include <stdlib.h>

typedef struct chain {
    ferry_future result, awaited;
    ferry_future (*step)(ferry_future done, void *arg);
    void *arg;
} chain;

typedef struct group {
    ferry_future result;
    bool wants_all;
    size_t count, pending;
    ferry_future members[];
} group;

static recycler spare_chains;

/* Hands one future's outcome to another, if that still wants one. */
static void outcome_forward(ferry_future from, ferry_future to) {
    const future *source = future_find(from);
    future *target = future_find(to);
    if (!target) return;
    if (source)
        future_deliver(target, source->status, future_outcome(source));
    else
        future_deliver(target, FERRY_ESTALE, FERRY_STR(""));
}

static void chain_abandon(void *arg, int code) {
    ferry_cancel(((chain *)arg)->awaited);
}

static void chain_advance(ferry_future done, void *arg) {
    chain *c = arg;
    if (c->step && ferry_status(done) == 0 && ferry_status(c->result) == FERRY_PENDING) {
        ferry_future next = c->step(done, c->arg);
        c->step = NULL;
        if (next && ferry_listen(c->awaited = next, chain_advance, c) == 0) return;
        if (next) done = next;
    }
    outcome_forward(done, c->result);
    recycler_give(&spare_chains, c);
}

ferry_future ferry_then(ferry_future id, ferry_future (*step)(ferry_future done, void *arg),
                        void *arg) {
    future *first = future_find(id);
    if (!first) return future_done(FERRY_ESTALE, NULL);
    future *result = future_new();
    chain *c = recycler_take(&spare_chains, sizeof *c);
    *c = (chain){result->id, id, step, arg};
    future_on_abandon(result, chain_abandon, c);
    future_listen(first, chain_advance, c);
    return result->id;
}

static void group_abandon(void *arg, int code) {
    const group *g = arg;
    for (size_t i = 0; i < g->count; i++) ferry_cancel(g->members[i]);
}

static void group_succeed(const group *g) {
    future *result = future_find(g->result);
    if (!result || result->status != FERRY_PENDING) return;
    ferry_out values = {0};
    ferry_put_array(&values, (uint32_t)g->count);
    for (size_t i = 0; i < g->count; i++)
        writer_put_packed(&values, future_outcome(future_find(g->members[i])), 1);
    future_deliver(result, values.error, values.error ? FERRY_STR("") : ferry_out_bytes(&values));
    writer_free(&values);
}

static void group_advance(ferry_future done, void *arg) {
    group *g = arg;
    if (!g->wants_all || ferry_status(done)) outcome_forward(done, g->result);
    if (--g->pending) return;
    group_succeed(g);
    for (size_t i = 0; i < g->count; i++) ferry_release(g->members[i]);
    free(g);
}

static ferry_future group_new(const ferry_future *members, size_t count, bool wants_all) {
    if (!self_on_loop || (!count && !wants_all)) return future_done(FERRY_EINVAL, NULL);
    for (size_t i = 0; i < count; i++)
        if (!future_find(members[i])) return future_done(FERRY_ESTALE, NULL);

    future *result = future_new();
    if (!count) {
        future_complete(result, 0, FERRY_STR("\x90"));
        return result->id;
    }
    group *g = must_resize(NULL, sizeof *g + count * sizeof *members);
    *g = (group){result->id, wants_all, count, count};
    future_on_abandon(result, group_abandon, g);
    for (size_t i = 0; i < count; i++) {
        ferry_keep(g->members[i] = members[i]);
        ferry_listen(members[i], group_advance, g);
    }
    return result->id;
}

ferry_future ferry_all(const ferry_future *futures, size_t count) {
    return group_new(futures, count, true);
}

ferry_future ferry_first(const ferry_future *futures, size_t count) {
    return group_new(futures, count, false);
}
