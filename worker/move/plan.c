/* A connection takes the new code's pipeline, with the handlers that it has added at run time in
 * their places. If it has removed one of its pipeline's own, it keeps the shape that it has. */
#include "worker/move/plan.h"

#include "worker/bus/roster.h"
#include "worker/outbound/link.h"
#include "worker/pipeline/attachment.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

typedef struct judgement {
    plan_outcome outcome;
    problem *why;
} judgement;

__attribute__((format(printf, 3, 4))) static void judge(judgement *j, plan_outcome outcome,
                                                        const char *format, ...) {
    if (outcome <= j->outcome) return;
    j->outcome = outcome;
    va_list args;
    va_start(args, format);
    vsnprintf(j->why->text, sizeof j->why->text, format, args);
    va_end(args);
}

const plan_step *plan_step_of(const plan *p, const ferry_ctx *ctx) {
    for (size_t i = 0; i < p->count; i++)
        if (p->steps[i].source == ctx) return &p->steps[i];
    return NULL;
}

static bool has_its_own_shape(const conn *c) {
    size_t declared = 0;
    for (const ferry_ctx *at = c->head; at; at = at->next) declared += !at->added;
    return declared != c->endpoint->pipeline->count;
}

static void plan_insert(plan *p, size_t index, const catalog_handler *h, const ferry_ctx *source) {
    memmove(&p->steps[index + 1], &p->steps[index], (p->count++ - index) * sizeof *p->steps);
    p->steps[index] = (plan_step){h, source, 0};
}

static void plan_match(plan *p, const catalog_handler *h, const ferry_ctx *source) {
    for (size_t i = 0; i < p->count; i++) {
        if (p->steps[i].handler != h || p->steps[i].source) continue;
        p->steps[i].source = source;
        return;
    }
}

/* Last if it was among the last, and otherwise right after the handler that it followed. */
static size_t place_for_added(const plan *p, const ferry_ctx *ctx) {
    const ferry_ctx *later = ctx;
    while (later && later->added) later = later->next;
    if (!later) return p->count;
    for (const ferry_ctx *earlier = ctx->prev; earlier; earlier = earlier->prev) {
        const plan_step *step = plan_step_of(p, earlier);
        if (step) return (size_t)(step - p->steps) + 1;
    }
    return 0;
}

static void plan_shape(plan *p, const conn *c, const catalog *target,
                       const catalog_pipeline *base) {
    bool own = has_its_own_shape(c);
    for (size_t i = 0; !own && i < base->count; i++) plan_insert(p, i, base->handlers[i], NULL);
    for (const ferry_ctx *at = c->head; at && !own; at = at->next)
        plan_match(p, catalog_successor(target, at->handler), at);
    for (const ferry_ctx *at = c->head; at; at = at->next) {
        const catalog_handler *h = catalog_successor(target, at->handler);
        if (!h || !(own || at->added) || plan_step_of(p, at)) continue;
        plan_insert(p, own ? p->count : place_for_added(p, at), h, at);
    }
}

static void judge_state(judgement *j, const ferry_ctx *ctx, plan_step *step) {
    const ferry_state_spec *ours = &ctx->handler->hooks.state;
    const char *label = ctx->handler->entry.label;
    if (!ours->save) return;
    if (!step || !step->handler->version) {
        judge(j, PLAN_LOSES, "%s has state, and the new code %s", label,
              step ? "does not restore it" : "drops the handler");
        return;
    }
    const catalog_handler *theirs = step->handler;
    step->version = MIN(ours->version, theirs->version);
    if (step->version < MAX(ours->min_version, theirs->min_version))
        judge(j, PLAN_IMPOSSIBLE,
              "%s saves state versions %u to %u, and the new code restores %u to %u", label,
              ours->min_version, ours->version, theirs->min_version, theirs->version);
}

static bool has_hook_for(const catalog_handler *h, const attachment_kind *kind) {
    if (kind == &timer_attachment) return h->has_timer;
    if (kind == &link_attachment) return true;
    return kind == &topic_roster.kind ? h->has_message : h->has_gone;
}

static void judge_attachments(judgement *j, const plan *p, const conn *c) {
    LIST_EACH(attachment, a, &c->extras->attachments, link) {
        const plan_step *step = plan_step_of(p, a->ctx);
        if (a->kind->save && (!step || !has_hook_for(step->handler, a->kind)))
            judge(j, PLAN_LOSES, "%s has a %s, and the new code drops %s",
                  a->ctx->handler->entry.label, a->kind->name,
                  step ? "the hook for it" : "the handler");
    }
}

plan_outcome plan_make(plan *p, const conn *c, const catalog *target, problem *why) {
    judgement j = {PLAN_MOVES, why};
    const char *name = c->endpoint->pipeline->entry.name;
    const catalog_pipeline *base = map_get(&target->pipelines, text_from(name));
    p->count = 0;
    for (const ferry_ctx *at = c->head; at && conn_is_live(c); at = at->next) {
        if (!(at->handler->hooks.state.flags & FERRY_STATE_STAYS)) continue;
        judge(&j, PLAN_STAYS, "the state of %s is marked as staying", at->handler->entry.label);
        return j.outcome;
    }
    if (!base)
        judge(&j, conn_is_live(c) ? PLAN_IMPOSSIBLE : PLAN_STAYS,
              "the new code has no pipeline \"%s\"", name);
    if (!base || !conn_is_live(c)) return j.outcome; /* a closing one has only output left */

    plan_shape(p, c, target, base);
    if (p->count > PIPELINE_LONGEST)
        judge(&j, PLAN_IMPOSSIBLE, "a pipeline would have more than %d handlers", PIPELINE_LONGEST);
    for (const ferry_ctx *at = c->head; at; at = at->next)
        judge_state(&j, at, (plan_step *)plan_step_of(p, at));
    if (c->extras) judge_attachments(&j, p, c);
    return j.outcome;
}
