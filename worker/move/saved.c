/* A saved connection is these msgpack values in a row:
 *
 *   listener URL, pipeline, peer, kind, phase, pauses, input_half, output_half, deaf, duplex,
 *   unwritable, told_unwritable, active_at, its own idle timeout or nil, unsent output, tunnel,
 *   presence on the bus, number of handlers
 *
 * and then for each handler:
 *
 *   name, added, opened, state version, state, undecoded input, (attachment kind, value)..., nil */
#include "worker/move/saved.h"

#include "worker/bus/presence.h"
#include "worker/bus/roster.h"
#include "worker/connection/endpoint.h"
#include "worker/connection/tunnel.h"
#include "worker/outbound/link.h"
#include "worker/pipeline/attachment.h"

enum { MOVING_PAUSES = PAUSE_MODULE | PAUSE_OUTPUT | PAUSE_PROTOCOL };

static const attachment_kind *const attachment_kinds[] = {&timer_attachment, &topic_roster.kind,
                                                          &watch_roster.kind, &link_attachment};

static int write_state(ferry_out *out, const plan_step *step, problem *why) {
    ferry_out state = {0};
    int code = 0;
    if (step->source && step->version) {
        const handler *h = step->source->handler;
        scope outer = scope_switch((scope){NULL, h->entry.id});
        code = h->hooks.state.save(step->source->state, &state, step->version);
        scope_switch(outer);
        if (!code) code = writer_check(&state, UINT32_MAX);
        if (code) problem_set(why, "save failed in %s: %s", h->entry.label, problem_describe(code));
    }
    ferry_put_uint(out, step->version);
    ferry_put_bin(out, ferry_out_bytes(&state));
    writer_free(&state);
    return code;
}

/* A step gets its own input, and then that of the dropped handlers in whose place it now stands. */
static void write_input(ferry_out *out, const conn *c, const plan *p, const plan_step *step) {
    ferry_str own = step->source ? buffer_bytes(&step->source->input) : FERRY_STR("");
    const ferry_ctx *dropped = step == p->steps  ? c->head
                               : step[-1].source ? step[-1].source->next
                                                 : NULL;
    if (!dropped || plan_step_of(p, dropped)) {
        ferry_put_bin(out, own);
        return;
    }
    const ferry_ctx *before = dropped->prev;
    while (dropped->next && !plan_step_of(p, dropped->next)) dropped = dropped->next;
    ferry_out joined = {0};
    ferry_append(&joined, own);
    for (; dropped != before; dropped = dropped->prev)
        ferry_append(&joined, buffer_bytes(&dropped->input));
    writer_fail(out, joined.error);
    ferry_put_bin(out, ferry_out_bytes(&joined));
    writer_free(&joined);
}

static void write_attachments(ferry_out *out, const conn *c, const plan_step *step) {
    LIST_EACH(attachment, a, &c->extras->attachments, link) {
        if (a->ctx != step->source || !a->kind->save) continue;
        writer_put_string(out, a->kind->name);
        a->kind->save(a, out);
    }
}

static int write_step(ferry_out *out, const conn *c, const plan *p, const plan_step *step,
                      problem *why) {
    ferry_put_str(out, step->handler->name);
    ferry_put_bool(out, step->source && step->source->added);
    ferry_put_bool(out, step->source);
    int code = write_state(out, step, why);
    write_input(out, c, p, step);
    if (c->extras) write_attachments(out, c, step);
    ferry_put_nil(out);
    return code;
}

int saved_write(ferry_out *out, const conn *c, const plan *p, problem *why) {
    size_t start = buffer_length(&out->bytes);
    writer_put_string(out, c->endpoint->url);
    writer_put_string(out, c->endpoint->pipeline->entry.name);
    ferry_put_bin(out, (ferry_str){(const char *)&c->peer, sizeof c->peer});
    ferry_put_uint(out, c->kind);
    ferry_put_uint(out, c->phase);
    ferry_put_uint(out, c->pauses & MOVING_PAUSES);
    ferry_put_uint(out, c->input_half);
    ferry_put_uint(out, c->output_half);
    ferry_put_bool(out, c->deaf);
    ferry_put_bool(out, c->duplex);
    ferry_put_bool(out, c->unwritable);
    ferry_put_bool(out, c->told_unwritable);
    ferry_put_uint(out, c->active_at);
    if (c->idle_timeout == c->endpoint->limits->idle_timeout)
        ferry_put_nil(out);
    else
        ferry_put_uint(out, c->idle_timeout);
    ferry_put_bin(out, buffer_bytes(&c->output));
    tunnel_save(c, out);
    presence_save(c, out);
    ferry_put_uint(out, p->count);

    int code = 0;
    for (size_t i = 0; i < p->count && !code; i++) code = write_step(out, c, p, &p->steps[i], why);
    if (!code && !out->error) return 0;
    problem_set(why, "a connection could not be saved: %s", problem_describe(out->error));
    buffer_truncate(&out->bytes, start);
    writer_restart(out);
    return FERRY_EFAILED;
}

static uint8_t read_small(ferry_in *in, uint32_t most) {
    uint32_t value = ferry_get_u32(in);
    if (value > most) reader_fail(in, FERRY_EARGS);
    return (uint8_t)value;
}

static void read_state(ferry_in *in, ferry_ctx *ctx, problem *why) {
    const handler *h = ctx->handler;
    uint32_t version = ferry_get_u32(in);
    ferry_in state = reader_over(ferry_get_str(in));
    if (!version || in->error) return;

    int code = FERRY_ECONFLICT;
    if (h->hooks.state.restore && version >= h->hooks.state.min_version &&
        version <= h->hooks.state.version) {
        scope outer = scope_switch((scope){NULL, h->entry.id});
        code = h->hooks.state.restore(ctx->state, &state, version);
        scope_switch(outer);
    }
    if (!code && !(code = state.error)) return;
    problem_set(why, "restore failed in %s, for state version %u: %s", h->entry.label, version,
                problem_describe(code));
    reader_fail(in, FERRY_EFAILED);
}

static void read_attachment(ferry_in *in, ferry_ctx *ctx) {
    ferry_str name = ferry_get_str(in);
    int code = FERRY_EUNKNOWN;
    for (size_t i = 0; i < COUNT_OF(attachment_kinds); i++)
        if (text_equal(name, text_from(attachment_kinds[i]->name)))
            code = attachment_kinds[i]->restore(ctx, in);
    if (code) reader_fail(in, code);
}

static ferry_ctx *read_step(ferry_in *in, conn *c, ferry_ctx *prev, problem *why) {
    const handler *h = registry_find(&handler_kind, ferry_get_str(in));
    ferry_ctx *ctx = h ? ctx_new(c, prev, h) : NULL;
    if (!ctx) {
        reader_fail(in, h ? FERRY_ENOMEM : FERRY_EUNKNOWN);
        return NULL;
    }
    ctx->added = ferry_get_bool(in);
    ctx->opened = ferry_get_bool(in);
    read_state(in, ctx, why);
    reader_append_string(in, &ctx->input);
    while (ferry_peek(in) == FERRY_STRING) read_attachment(in, ctx);
    ferry_get_nil(in);
    return ctx;
}

static void read_body(ferry_in *in, conn *c, problem *why) {
    conn_set_kind(c, read_small(in, CONN_OWNED) & 3);
    c->thawed_phase = read_small(in, CONN_LINGERING);
    c->pauses = read_small(in, UINT8_MAX) & MOVING_PAUSES;
    c->input_half = read_small(in, HALF_ENDED) & 3;
    c->output_half = read_small(in, HALF_ENDED) & 3;
    c->deaf = ferry_get_bool(in);
    c->duplex = ferry_get_bool(in);
    c->unwritable = ferry_get_bool(in);
    c->told_unwritable = ferry_get_bool(in);
    c->active_at = ferry_get_u32(in);
    if (ferry_peek(in) == FERRY_NIL)
        ferry_get_nil(in);
    else
        c->idle_timeout = ferry_get_u32(in);
    reader_append_string(in, &c->output);
    tunnel_restore(c, in);
    presence_restore(c, in);
    ferry_ctx *last = NULL;
    for (unsigned left = read_small(in, PIPELINE_LONGEST); left && !in->error; left--)
        last = read_step(in, c, last, why);
}

conn *saved_read(ferry_in *in, saved_maker *make, void *arg, problem *why) {
    ferry_str url = ferry_get_str(in), pipeline_name = ferry_get_str(in),
              address = ferry_get_str(in);
    const endpoint *e = endpoint_find(url, pipeline_name);
    peer from;
    if (!e || address.len != sizeof from) reader_fail(in, FERRY_EUNKNOWN);
    conn *c = in->error ? NULL : make(e, memcpy(&from, address.ptr, sizeof from), arg);
    if (c)
        read_body(in, c, why);
    else
        reader_fail(in, FERRY_ENOMEM);
    if (!in->error) return c;
    problem_set(why, "a connection could not be restored: %s", problem_describe(in->error));
    if (c) conn_discard(c);
    return NULL;
}

void saved_revive_all(conn *const *conns, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) conn_thaw(conns[i]);
    link_rejoin(conns, count);
    for (uint32_t i = 0; i < count; i++)
        if (conn_is_live(conns[i])) pipeline_arrive(conns[i]);
}
