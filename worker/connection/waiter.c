/* Futures for a connection's flush and close. */
#include "worker/connection/waiter.h"

#include "shared/base/recycler.h"
#include "worker/pipeline/pipeline.h"
#include "worker/task/future.h"

#define UNTIL_CLOSED SIZE_MAX

typedef struct waiter {
    list link;
    future *future;
    size_t bytes_left;
} waiter;

static recycler spare;

static void waiter_free(void *arg, int code) {
    waiter *w = arg;
    list_remove(&w->link);
    recycler_give(&spare, w);
}

static void waiter_complete(waiter *w, int code) {
    future *f = w->future;
    waiter_free(w, code);
    future_deliver(f, code, FERRY_STR(""));
}

static ferry_future waiter_add(conn *c, size_t bytes) {
    scope outer = scope_switch((scope){c, scope_now().activity});
    future *f = future_new();
    scope_switch(outer);
    f->heard = true; /* a peer that leaves is no news */

    waiter *w = recycler_take(&spare, sizeof *w);
    *w = (waiter){.future = f, .bytes_left = bytes};
    list_append(&conn_extras(c)->waiters, &w->link);
    future_on_abandon(f, waiter_free, w);
    return f->id;
}

ferry_future ferry_flushed(ferry_ctx *ctx) {
    if (!ctx || ctx->conn->phase >= CONN_CLOSED || ctx->conn->broken)
        return future_done(FERRY_ECLOSED, NULL);
    size_t unsent = buffer_length(&ctx->conn->output);
    return unsent ? waiter_add(ctx->conn, unsent) : future_done(0, NULL);
}

ferry_future ferry_closed(ferry_ctx *ctx) {
    if (!ctx || ctx->conn->phase >= CONN_CLOSED) return future_done(0, NULL);
    return waiter_add(ctx->conn, UNTIL_CLOSED);
}

void waiter_sent(conn *c, size_t bytes) {
    LIST_EACH(waiter, w, &c->extras->waiters, link) {
        if (w->bytes_left <= bytes)
            waiter_complete(w, 0);
        else if (w->bytes_left != UNTIL_CLOSED)
            w->bytes_left -= bytes;
    }
}

void waiter_closed(conn *c) {
    if (!c->extras) return;
    LIST_EACH(waiter, w, &c->extras->waiters, link)
        waiter_complete(w, w->bytes_left == UNTIL_CLOSED ? 0 : FERRY_ECLOSED);
}

uint32_t waiter_close_pins(const conn *c) {
    uint32_t pins = 0;
    if (!c->extras) return 0;
    LIST_EACH(waiter, w, &c->extras->waiters, link) {
        if (w->bytes_left == UNTIL_CLOSED) pins += future_pins_on(w->future, c);
    }
    return pins;
}

bool waiter_alone_pins(const conn *c) {
    return c->pins && c->pins == waiter_close_pins(c);
}
