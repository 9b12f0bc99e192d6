/* Things that hang on a handler's context, end with it, and move with it: timers, for one. */
#pragma once

#include "worker/module/registry.h"
#include "worker/pipeline/pipeline.h"

typedef struct attachment attachment;

typedef struct attachment_kind {
    const char *name;
    void (*release)(attachment *a); /* undoes and frees it; it is off the list already */
    void (*save)(const attachment *a, ferry_out *out); /* as one value; NULL if it never moves */
    int (*restore)(ferry_ctx *ctx, ferry_in *in);      /* while the connection is frozen */
    void (*thaw)(attachment *a); /* the connection is live, here or again; optional */
} attachment_kind;

struct attachment {
    list link;
    const attachment_kind *kind;
    ferry_ctx *ctx;
};

extern const attachment_kind timer_attachment;

static inline void attachment_add(attachment *a, const attachment_kind *kind, ferry_ctx *ctx) {
    a->kind = kind;
    a->ctx = ctx;
    list_append(&conn_extras(ctx->conn)->attachments, &a->link);
}

static inline void attachment_release(attachment *a) {
    list_remove(&a->link);
    a->kind->release(a);
}

/* Those of one context, or with NULL those of all. */
static inline void attachment_release_all(conn *c, const ferry_ctx *ctx) {
    if (!c->extras) return;
    LIST_EACH(attachment, a, &c->extras->attachments, link) {
        if (!ctx || a->ctx == ctx) attachment_release(a);
    }
}
