/* Topics: subscribing, publishing, and giving each message to the local subscribers. */
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/bus/roster.h"
#include "worker/connection/reclaim.h"

enum { CACHED_ENCODINGS = 8, LARGE_MESSAGE = 1024 };

/* A burst in one handler's wire format. */
typedef struct encoding {
    const handler *handler;
    bool failed;
    int codes[BURST_MESSAGES];
    uint32_t ends[BURST_MESSAGES];
    ferry_out wire;
} encoding;

typedef struct delivery {
    const burst *burst;
    size_t count;
    encoding encodings[CACHED_ENCODINGS];
} delivery;

static int subscription_restore(ferry_ctx *ctx, ferry_in *in) {
    return roster_join(&topic_roster, ctx, ferry_get_str(in));
}

roster topic_roster = {
    .kind = {"subscription", roster_release, roster_save, subscription_restore, NULL}};

int ferry_subscribe(ferry_ctx *ctx, ferry_str topic) {
    if (!ctx_is_live(ctx)) return FERRY_ECLOSED;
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

static ferry_str slice(const char *all, const uint32_t *ends, size_t index) {
    uint32_t start = index ? ends[index - 1] : 0;
    return (ferry_str){all + start, ends[index] - start};
}

static void encoding_make(encoding *e, const handler *h, const burst *b) {
    e->handler = h;
    e->failed = false;
    e->wire = (ferry_out){0};
    scope outer = scope_switch((scope){NULL, h->entry.id});
    for (size_t i = 0; i < b->count; i++) {
        size_t start = buffer_length(&e->wire.bytes);
        ferry_in values = reader_over(slice(b->payloads, b->ends, i));
        ferry_out one = {0}, *wire = start ? &one : &e->wire; /* a hook gets an empty writer */
        int code = h->hooks.encode(b->topic, &values, wire, h->hooks.arg);
        if (!code) code = wire->error ? wire->error : ferry_append(&e->wire, ferry_out_bytes(&one));
        if (code) buffer_truncate(&e->wire.bytes, start);
        writer_free(&one);
        writer_restart(&e->wire);
        e->failed |= (e->codes[i] = code) != 0;
        e->ends[i] = (uint32_t)buffer_length(&e->wire.bytes);
    }
    scope_switch(outer);
}

static const encoding *delivery_encoding(delivery *d, const handler *h) {
    for (size_t i = 0; i < d->count; i++)
        if (d->encodings[i].handler == h) return &d->encodings[i];
    if (d->count == CACHED_ENCODINGS) writer_free(&d->encodings[--d->count].wire);
    encoding_make(&d->encodings[d->count], h, d->burst);
    return &d->encodings[d->count++];
}

static int subscriber_give(ferry_ctx *ctx, delivery *d, size_t index) {
    const burst *b = d->burst;
    const ferry_hooks *hooks = &ctx->handler->hooks;
    if (hooks->encode) {
        const encoding *e = delivery_encoding(d, ctx->handler);
        ferry_str wire = slice(buffer_bytes(&e->wire.bytes).ptr, e->ends, index);
        return wire.len ? ferry_write(ctx, wire) : e->codes[index];
    }
    ferry_in values = reader_over(slice(b->payloads, b->ends, index));
    scope outer = ctx_enter(ctx);
    int code = hooks->message ? hooks->message(ctx, b->topic, &values) : 0;
    scope_switch(outer);
    return code;
}

/* A burst is one write, unless a handler on the way out would see where each message ends. */
static void subscriber_visit(ferry_ctx *ctx, void *arg) {
    delivery *d = arg;
    const burst *b = d->burst;
    if (UNLIKELY(b->skipped) && presence_handle(ctx->conn) == b->skipped) return;
    const encoding *e = ctx->handler->hooks.encode ? delivery_encoding(d, ctx->handler) : NULL;
    if (LIKELY(e && !e->failed && !ctx_next_writer(ctx->prev))) {
        int code = ferry_write(ctx, buffer_bytes(&e->wire.bytes));
        if (UNLIKELY(code)) bus_fail(ctx, code);
        return;
    }
    for (size_t i = 0; i < b->count; i++) {
        if (i && !(conn_is_live(ctx->conn) && roster_has(&topic_roster, ctx, b->topic))) break;
        int code = subscriber_give(ctx, d, i);
        if (UNLIKELY(code)) bus_fail(ctx, code);
    }
}

/* The copies of one message could take all memory before the turn ends. */
static void subscriber_visit_within_limit(ferry_ctx *ctx, void *arg) {
    subscriber_visit(ctx, arg);
    reclaim_within_turn();
}

void topic_deliver(const burst *b) {
    delivery d;
    d.burst = b;
    d.count = 0;
    roster_visit(&topic_roster, b->topic,
                 b->ends[b->count - 1] < LARGE_MESSAGE ? subscriber_visit
                                                       : subscriber_visit_within_limit,
                 &d);
    while (d.count) writer_free(&d.encodings[--d.count].wire);
}
