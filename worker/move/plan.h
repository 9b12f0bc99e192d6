/* Decides what a connection's pipeline becomes in another generation, or why it cannot go there. */
#pragma once

#include "worker/move/catalog.h"
#include "worker/pipeline/pipeline.h"

typedef struct plan_step {
    const catalog_handler *handler;
    const ferry_ctx *source; /* NULL for a handler that is new to the connection */
    uint32_t version;        /* in which the state travels; 0 if none does */
} plan_step;

typedef struct plan {
    size_t count;
    plan_step steps[2 * PIPELINE_LONGEST];
} plan;

typedef enum plan_outcome {
    PLAN_MOVES,
    PLAN_STAYS, /* as its author intends */
    PLAN_LOSES, /* it can move only by losing state; the plan is for that */
    PLAN_IMPOSSIBLE,
} plan_outcome;

/* The worst outcome that applies. For any but the first, `why` gets the reason. */
plan_outcome plan_make(plan *p, const conn *c, const catalog *target, problem *why);

/* The step that carries this context on, or NULL if it is dropped. */
const plan_step *plan_step_of(const plan *p, const ferry_ctx *ctx);
