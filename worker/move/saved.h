/* A connection as bytes: everything but its socket, and the keys that go with that. */
#pragma once

#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/move/plan.h"

/* Appends the connection, or on failure nothing. Call before freezing it. */
int saved_write(ferry_out *out, const conn *c, const plan *p, problem *why);

/* Makes a frozen connection for the endpoint, or returns NULL. */
typedef conn *saved_maker(const endpoint *e, const peer *from, void *arg);

/* Reads one connection back, frozen. On failure it leaves nothing behind. */
conn *saved_read(ferry_in *in, saved_maker *make, void *arg, problem *why);

/* Brings connections that were read back to life: whole groups, in the order of link_gather. */
void saved_revive_all(conn *const *conns, uint32_t count);

static inline void saved_revive(conn *c) {
    saved_revive_all(&c, 1);
}
