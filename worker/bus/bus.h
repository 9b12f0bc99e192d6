/* An I/O worker reads every record on the bus, and acts on those for its own connections. */
#pragma once

#include "worker/bus/presence.h"

/* The bus waits for this worker only from bus_join on, so its start may take any time. */
void bus_start(void);
void bus_join(void);
void bus_stop(void);

/* It has acted on everything before this. */
uint64_t bus_position(void);

/* Gives a future its outcome once this worker has acted on all that is on the bus now. */
void bus_complete_later(ferry_future id, int code, ferry_str outcome);

/* A detached connection gets nothing, and the bus keeps what it misses. When it is attached again,
 * here or in another worker, it first gets all of that. Both are harmless if there is no presence.
 */
void bus_detach(conn *c);
void bus_attach(conn *c);
void bus_detach_at(presence *p, uint64_t position);
void bus_attach_presence(presence *p);

/* Attaches the actors that are held for a move, if the bus is full of what they have missed. */
void bus_relieve(void);

/* While a record is being acted on: whether it is for this one. */
bool bus_reaches(const presence *p);

extern bool bus_replaying;

static inline bool bus_reaches_conn(const conn *c) {
    return LIKELY(!c->detached) ? !bus_replaying : bus_reaches(c->extras->presence);
}

/* A message could not be given. Unless a handler takes the error, the connection closes without
 * waiting for its calls, since later messages would follow a gap. */
void bus_fail(ferry_ctx *ctx, int code);

enum { BURST_MESSAGES = 128, BURST_BYTES = 16 * 1024 };

/* Messages on one topic that follow each other on the bus. */
typedef struct burst {
    ferry_str topic;
    ferry_handle skipped;
    const char *payloads; /* with no gap between them */
    size_t count;
    uint32_t ends[BURST_MESSAGES];
} burst;

/* Acting on each kind of record. */
void topic_deliver(const burst *b);
void watch_deliver(ferry_handle gone);
void handle_deliver(presence *p, const record *r);
void ask_run(ferry_ctx *ctx, const record *r);
void ask_refuse(const record *r, int code, const char *cause);
void ask_answered(ferry_future id, int code, ferry_str outcome);
void ask_fail_all(void);
void actor_create(const record *r);
bool actor_revive(presence *p);
void actor_start_singletons(void);
void actor_set_idle_timeout(conn *c);

/* Sends a RECORD_RUN, RECORD_ACTOR_RUN or RECORD_BROADCAST, with the task and its arguments. */
int ask_tell(record r, const char *task, const ferry_out *args);
ferry_future ask_send(record r, const char *task, const ferry_out *args);
