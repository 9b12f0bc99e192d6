/* Ties an outbound connection to its owner, under a name. A link lasts until the handlers of either
 * have closed. A connection that nobody owns, and all that it owns in turn, are a group. */
#pragma once

#include "worker/pipeline/attachment.h"

enum { LINK_LARGEST_GROUP = 64 };

typedef struct outbound_link {
    attachment attachment; /* its `ctx` is the owner, or NULL for the worker */
    conn *conn;            /* NULL between a restore and link_rejoin */
    uint32_t distance;     /* in a move: how far the connection comes after its owner */
    char *name, *url;
} outbound_link;

typedef struct link_group {
    uint32_t count;
    conn *members[LINK_LARGEST_GROUP]; /* each after its owner */
} link_group;

extern const attachment_kind link_attachment;

static inline outbound_link *link_of(const conn *c) {
    return c->extras ? c->extras->link : NULL;
}

/* The first member of its group. */
static inline conn *link_root(conn *c) {
    while (link_of(c) && link_of(c)->attachment.ctx) c = link_of(c)->attachment.ctx->conn;
    return c;
}

void link_add(ferry_ctx *owner, const char *name, const char *url, conn *c);

/* The open connection of that name, or NULL. */
outbound_link *link_find(const ferry_ctx *owner, const char *name);

/* The connection's handlers have closed. Harmless if it has no link. */
void link_end(conn *c);

/* Lists a group in the order in which it must be saved and restored. */
void link_gather(conn *root, link_group *g);

/* Joins restored groups up again, once they have thawed. */
void link_rejoin(conn *const *conns, uint32_t count);

/* Closes the worker's own, after which it may have no more. */
void link_close_residents(void);
bool link_takes_residents(void);
