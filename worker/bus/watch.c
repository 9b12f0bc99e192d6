/* Watching for the end of a connection or an actor. */
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/bus/roster.h"

static int watch_restore(ferry_ctx *ctx, ferry_in *in) {
    return roster_join(&watch_roster, ctx, ferry_get_str(in));
}

roster watch_roster = {.kind = {"watch", roster_release, roster_save, watch_restore, NULL}};

int ferry_watch(ferry_ctx *ctx, ferry_handle other) {
    if (!ctx_is_live(ctx)) return FERRY_ECLOSED;
    if (!ctx->handler->hooks.gone || !other) return FERRY_EINVAL;
    roster_join(&watch_roster, ctx, map_number(&other));
    if (handles_watch(self.commons.handles, other)) return 0;
    scope outer = ctx_enter(ctx); /* old news comes the same way, after the other's last messages */
    outbox_post(&(record){.type = RECORD_GONE, .target = other});
    scope_switch(outer);
    return 0;
}

void ferry_unwatch(ferry_ctx *ctx, ferry_handle other) {
    if (ctx) roster_leave(&watch_roster, ctx, map_number(&other));
}

static void watcher_visit(ferry_ctx *ctx, void *arg) {
    ferry_handle gone = *(const ferry_handle *)arg;
    ferry_unwatch(ctx, gone);
    if (!ctx->handler->hooks.gone) return;
    scope outer = ctx_enter(ctx);
    int code = ctx->handler->hooks.gone(ctx, gone);
    scope_switch(outer);
    if (code) ctx_fail(ctx, code);
}

void watch_deliver(ferry_handle gone) {
    roster_visit(&watch_roster, map_number(&gone), watcher_visit, &gone);
}
