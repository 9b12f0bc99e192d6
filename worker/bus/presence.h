/* What the bus knows of a connection or an actor. Most connections never have one. */
#pragma once

#include "shared/bus/stream.h"
#include "worker/connection/conn.h"

typedef struct presence {
    conn *conn;          /* NULL for an actor that has ended, until the master agrees */
    ferry_handle handle; /* 0 until somebody asks for it */
    uint64_t sent;       /* its last record's number in the outbox */

    /* While the connection is `detached` it is on a list, and has had the bus up to `position`. */
    list link;
    uint64_t position;
    bool rejoining;

    /* For an actor. */
    char *key; /* as in a record */
    size_t key_length;
    uint64_t tasks; /* that have been sent to its handle */
    int flags;
} presence;

/* NULL if it has none. */
static inline presence *presence_peek(const conn *c) {
    return c->extras ? c->extras->presence : NULL;
}

/* Makes it if need be. */
presence *presence_of(conn *c);

/* The local one with that handle, or NULL. */
presence *presence_find(ferry_handle h);
void presence_list(presence *p);
void presence_free(presence *p);

/* Calls `visit` for each that has a handle. It may free that one. */
void presence_each(void (*visit)(presence *p));

/* The connection's handlers have closed; and its memory is going, here if not everywhere. */
void presence_close(conn *c);
void presence_forget(conn *c);

/* Whether the master has taken everything that it has sent, so that it may move. */
bool presence_is_taken(const conn *c);

ferry_handle presence_handle(const conn *c);
void presence_save(const conn *c, ferry_out *out);
void presence_restore(conn *c, ferry_in *in);
