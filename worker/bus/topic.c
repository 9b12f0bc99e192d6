/* Topics: subscribing, publishing, and giving each message to the local subscribers. */
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/bus/roster.h"
#include "worker/connection/output.h"

enum { CACHED_ENCODINGS = 8, LARGE_MESSAGE = 1024 };

typedef struct encoding {
    const handler *handler;
    int code;
    ferry_out wire;
} encoding;

typedef struct delivery {
    const record *record;
    size_t count;
    encoding encodings[CACHED_ENCODINGS];
} delivery;

static int subscription_restore(ferry_ctx *ctx, ferry_in *in) {
    return roster_join(&topic_roster, ctx, ferry_get_str(in));
}

roster topic_roster = {
    .kind = {"subscription", roster_release, roster_save, subscription_restore, NULL}};

int ferry_subscribe(ferry_ctx *ctx, ferry_str topic) {
    if (!ctx || ctx->removed || !conn_is_live(ctx->conn)) return FERRY_ECLOSED;
    if (!ctx->handler->hooks.encode && !ctx->handler->hooks.message) return FERRY_EINVAL;
    return roster_join(&topic_roster, ctx, topic);
}

void ferry_unsubscribe(ferry_ctx *ctx, ferry_str topic) {
    if (ctx) roster_leave(&topic_roster, ctx, topic);
}

int ferry_publish_except(ferry_str topic, const ferry_out *values, ferry_handle skipped) {
    int fault = writer_check(values, UINT32_MAX);
    record r = {.type = RECORD_PUBLISH,
                .token = skipped,
                .name = topic,
                .payload = ferry_out_bytes(values)};
    return fault ? fault : outbox_send(&r);
}

int ferry_publish(ferry_str topic, const ferry_out *values) {
    return ferry_publish_except(topic, values, 0);
}

static const encoding *delivery_encoding(delivery *d, const handler *h) {
    for (size_t i = 0; i < d->count; i++)
        if (d->encodings[i].handler == h) return &d->encodings[i];
    if (d->count == CACHED_ENCODINGS) writer_free(&d->encodings[--d->count].wire);
    encoding *e = &d->encodings[d->count++];
    *e = (encoding){.handler = h};
    ferry_in values = reader_over(d->record->payload);
    scope outer = scope_switch((scope){NULL, h->entry.id});
    e->code = h->hooks.encode(d->record->name, &values, &e->wire, h->hooks.arg);
    scope_switch(outer);
    if (!e->code) e->code = e->wire.error;
    return e;
}

static void subscriber_visit(ferry_ctx *ctx, void *arg) {
    delivery *d = arg;
    const ferry_hooks *hooks = &ctx->handler->hooks;
    if (UNLIKELY(d->record->token) && presence_handle(ctx->conn) == d->record->token) return;
    int code = 0;
    if (LIKELY(hooks->encode)) {
        const encoding *e = delivery_encoding(d, ctx->handler);
        ferry_str wire = buffer_bytes(&e->wire.bytes);
        code = e->code ? e->code : wire.len ? ferry_write(ctx, wire) : 0;
    } else if (hooks->message) {
        ferry_in values = reader_over(d->record->payload);
        scope outer = ctx_enter(ctx);
        code = hooks->message(ctx, d->record->name, &values);
        scope_switch(outer);
    }
    if (UNLIKELY(code)) bus_fail(ctx, code);
}

/* The copies of one message could take all memory before the turn ends. */
static void subscriber_visit_within_limit(ferry_ctx *ctx, void *arg) {
    subscriber_visit(ctx, arg);
    output_enforce_worker_limit();
}

void topic_deliver(const record *r) {
    delivery d;
    d.record = r;
    d.count = 0;
    roster_visit(&topic_roster, r->name,
                 r->payload.len < LARGE_MESSAGE ? subscriber_visit : subscriber_visit_within_limit,
                 &d);
    while (d.count) writer_free(&d.encodings[--d.count].wire);
}
