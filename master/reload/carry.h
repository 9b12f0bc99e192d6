/* Takes the master's state across its own exec. One function describes each struct, and writes it
 * in the old binary and reads it in the new, so the two directions cannot disagree. A change to
 * what is carried needs a new LAYOUT_VERSION.
 *
 * A probe rehearses the reading beside the running master. So reading uses no descriptor until the
 * loop runs, and writes nothing to shared memory that would mislead the server. */
#pragma once

#include "master/supervise/snapshot.h"
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"

typedef struct carrier {
    ferry_in *in; /* NULL while writing */
    ferry_out out;
    fd_list fds; /* all that have been written */
} carrier;

static inline bool carrier_is_reading(const carrier *c) {
    return c->in;
}

/* Each returns the value, whether written or read. */
uint64_t carry_number(carrier *c, uint64_t value);
int carry_fd(carrier *c, int *fd);

/* Any integer, enum or bool. */
#define CARRY(c, field) ((field) = (__typeof__((field) + 0))carry_number(c, (uint64_t)(field)))

/* For loops and optional parts: whether another one follows. */
static inline bool carry_more(carrier *c, bool more) {
    return carry_number(c, more);
}

void carry_string(carrier *c, char **text); /* which may be NULL */
void carry_buffer(carrier *c, buffer *bytes);
void carry_snapshot(carrier *c, snapshot **s);

/* Everything. */
void carry_master(carrier *c);
