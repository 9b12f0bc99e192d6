/* Handlers' timers. One is only a tag, a deadline and a period, so it can move. */
#include "shared/base/recycler.h"
#include "worker/loop/turn.h"
#include "worker/pipeline/attachment.h"

typedef struct handler_timer {
    attachment attachment;
    timer timer;
    uint64_t period;
    struct timer_key {
        const ferry_ctx *ctx;
        uint64_t tag;
    } key;
} handler_timer;

static map by_key;
static recycler spare;

static ferry_str timer_key_bytes(const struct timer_key *key) {
    return (ferry_str){(const char *)key, sizeof *key};
}

static void handler_timer_fire(timer *t) {
    handler_timer *h = CONTAINER_OF(t, handler_timer, timer);
    ferry_ctx *ctx = h->attachment.ctx;
    uint32_t tag = (uint32_t)h->key.tag;
    if (!conn_is_live(ctx->conn)) return; /* a frozen one fires after the thaw, here or there */
    if (h->period)
        timer_start(t, t->deadline + ((turn_time - t->deadline) / h->period + 1) * h->period);
    else
        attachment_release(&h->attachment);

    if (!ctx->handler->hooks.timer) return;
    scope outer = ctx_enter(ctx);
    int code = ctx->handler->hooks.timer(ctx, tag);
    scope_switch(outer);
    if (code) ctx_fail(ctx, code);
}

static handler_timer *handler_timer_find(const ferry_ctx *ctx, uint32_t tag) {
    return map_get(&by_key, timer_key_bytes(&(struct timer_key){ctx, tag}));
}

/* Makes it if need be. */
static handler_timer *handler_timer_of(ferry_ctx *ctx, uint32_t tag) {
    handler_timer *h = handler_timer_find(ctx, tag);
    if (h) return h;
    h = recycler_take(&spare, sizeof *h);
    *h = (handler_timer){.timer.fire = handler_timer_fire, .key = {ctx, tag}};
    map_put(&by_key, timer_key_bytes(&h->key), h);
    attachment_add(&h->attachment, &timer_attachment, ctx);
    return h;
}

int ferry_timer_start(ferry_ctx *ctx, uint32_t tag, uint64_t delay, uint64_t period) {
    if (!ctx_is_live(ctx)) return FERRY_ECLOSED;
    if (!ctx->handler->hooks.timer || period > INT64_MAX) return FERRY_EINVAL;
    handler_timer *h = handler_timer_of(ctx, tag);
    h->period = period;
    timer_start(&h->timer, turn_after(delay));
    return 0;
}

void ferry_timer_stop(ferry_ctx *ctx, uint32_t tag) {
    handler_timer *h = handler_timer_find(ctx, tag);
    if (h) attachment_release(&h->attachment);
}

static void handler_timer_release(attachment *a) {
    handler_timer *h = (handler_timer *)a;
    timer_stop(&h->timer);
    map_remove(&by_key, timer_key_bytes(&h->key));
    recycler_give(&spare, a);
}

static void handler_timer_save(const attachment *a, ferry_out *out) {
    const handler_timer *h = (const handler_timer *)a;
    ferry_put_array(out, 3);
    ferry_put_uint(out, h->key.tag);
    ferry_put_uint(out, h->timer.deadline);
    ferry_put_uint(out, h->period);
}

static int handler_timer_restore(ferry_ctx *ctx, ferry_in *in) {
    if (ferry_get_array(in) != 3) return FERRY_EARGS;
    handler_timer *h = handler_timer_of(ctx, ferry_get_u32(in));
    h->timer.deadline = ferry_get_u64(in);
    h->period = ferry_get_u64(in);
    return ferry_in_error(in);
}

static void handler_timer_thaw(attachment *a) {
    handler_timer *h = (handler_timer *)a;
    timer_start(&h->timer, h->timer.deadline);
}

const attachment_kind timer_attachment = {"timer", handler_timer_release, handler_timer_save,
                                          handler_timer_restore, handler_timer_thaw};
