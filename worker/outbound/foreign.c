/* A module's watches on descriptors of its own. One that belongs to a handler is a source of input
 * for that connection, so it rests while the connection is frozen or held back by the host. */
#include "worker/loop/turn.h"
#include "worker/outbound/poller.h"
#include "worker/pipeline/attachment.h"

#include <errno.h>
#include <stdlib.h>

typedef struct foreign {
    attachment attachment; /* its `ctx` is NULL for the worker's own */
    poller poller;
    list resting;
    int events;
    ferry_poll_fn *ready;
    void *arg;
    uint32_t activity;
} foreign;

static list resting = LIST_INIT(resting);

static void foreign_release(attachment *a) {
    foreign *f = (foreign *)a;
    poller_stop(&f->poller);
    list_remove(&f->resting);
    free(f);
}

static const attachment_kind foreign_attachment = {.name = "descriptor",
                                                   .release = foreign_release};

/* What pins a connection may be waiting for this very descriptor. */
static bool foreign_must_rest(const foreign *f) {
    if (!f->attachment.ctx) return false;
    const conn *c = f->attachment.ctx->conn;
    return !conn_is_live(c) || (c->pauses & (PAUSE_BUS | PAUSE_TASKS)) ||
           ((c->pauses & PAUSE_MOVE) && !c->pins);
}

/* Whatever ends a rest also has the connection settled, and this runs after that. */
static void foreign_wake_all(void) {
    LIST_EACH(foreign, f, &resting, resting) {
        if (foreign_must_rest(f)) continue;
        list_remove(&f->resting);
        poller_watch(&f->poller, f->events);
    }
}

static void foreign_rest(foreign *f) {
    static turn_source source;
    if (!source.flush) {
        source.flush = foreign_wake_all;
        turn_add_source(&source);
    }
    poller_watch(&f->poller, 0);
    list_append(&resting, &f->resting);
}

static void foreign_ready(poller *p, int events) {
    foreign *f = CONTAINER_OF(p, foreign, poller);
    ferry_ctx *ctx = f->attachment.ctx;
    if (foreign_must_rest(f)) {
        foreign_rest(f);
        return;
    }
    scope outer = scope_switch((scope){ctx ? ctx->conn : NULL, f->activity});
    f->ready(ctx, p->fd, events, f->arg);
    scope_switch(outer);
}

static foreign *foreign_find(int fd) {
    poller *p = self_on_loop ? poller_find(fd) : NULL;
    return p && p->ready == foreign_ready ? CONTAINER_OF(p, foreign, poller) : NULL;
}

static foreign *foreign_new(int fd) {
    foreign *f = must_alloc(sizeof *f);
    f->attachment.kind = &foreign_attachment;
    f->poller = (poller){.ready = foreign_ready, .fd = fd};
    list_init(&f->attachment.link);
    list_init(&f->resting);
    return f;
}

int ferry_poll(ferry_ctx *ctx, int fd, int events, ferry_poll_fn *ready, void *arg) {
    if (!self_on_loop || !poller_is_available()) return FERRY_EROLE;
    if (fd < 0 || !ready || (events & ~(FERRY_READABLE | FERRY_WRITABLE))) return FERRY_EINVAL;
    if (ctx && !ctx_is_live(ctx)) return FERRY_ECLOSED;
    if (!events) {
        ferry_poll_stop(fd);
        return 0;
    }
    foreign *f = foreign_find(fd);
    if (!f) f = foreign_new(fd);
    list_remove(&f->resting);
    list_remove(&f->attachment.link);
    if (poller_watch(&f->poller, events)) {
        int code = errno == ENOMEM || errno == ENOSPC ? FERRY_ENOMEM : FERRY_EINVAL;
        foreign_release(&f->attachment);
        return code;
    }
    f->attachment.ctx = NULL;
    if (ctx) attachment_add(&f->attachment, &foreign_attachment, ctx);
    f->events = events;
    f->ready = ready;
    f->arg = arg;
    f->activity = ctx ? ctx->handler->entry.id : scope_now().activity;
    return 0;
}

void ferry_poll_stop(int fd) {
    foreign *f = foreign_find(fd);
    if (f) attachment_release(&f->attachment);
}
