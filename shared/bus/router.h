/* The bus's one writer. It copies the workers' outboxes onto the bus, gives each actor one owner,
 * and sees that every question gets one answer. The master runs it, and so does the test harness.
 */
#pragma once

#include "shared/memory/commons.h"
#include "shared/memory/segment.h"

/* A worker, as the router knows it. */
typedef struct party {
    uint32_t id; /* 0 while its seat has no worker */
    bool reads_bus;
    uint64_t head, taken; /* in its outbox */
    uint32_t actors;
} party;

typedef struct router_host {
    /* The owner for a new actor, or NULL. Then `*later` says whether there may be one soon. */
    party *(*place)(const party *sender, bool *later);
    /* Fills in the ids of all that read the bus, and returns how many. With NULL it only counts. */
    size_t (*readers)(uint32_t *ids);
    /* The position that the slowest reader still needs. */
    uint64_t (*slowest)(uint64_t floor, uint64_t tail, bool even_if_stalled);
    /* For an asker that does not read the bus. */
    void (*reply)(uint32_t id, const record *r);
    party *(*find)(uint32_t id);
    /* A message has gone nowhere, because its actor could not be started. */
    void (*refused)(void);
} router_host;

void router_start(const commons *shared, const router_host *host);
void router_stop(void);

typedef enum take_outcome { TAKE_ALL, TAKE_SOME, TAKE_BLOCKED, TAKE_DAMAGED } take_outcome;

/* Takes a fair share of an outbox. What the bus has no room for is kept if a move waits for it, or
 * with `everything`. */
take_outcome router_take(party *from, outbox box, bool everything);

/* Publishes what has been taken. Returns whether there was anything new. */
bool router_publish(void);

/* Whether it has records that the bus has no room for. */
bool router_is_blocked(void);

/* After waitpid, and after taking everything: ends its handles, actors and unanswered questions. */
void router_party_gone(party *p);

/* A connection or actor has moved. With NULL it is in transit, and its sender has died. */
void router_hand_over(ferry_handle h, party *to);

/* One that was in transit did not arrive. */
void router_handle_lost(ferry_handle h);

/* For an upgrade. */
void router_pack(ferry_out *out);
void router_unpack(ferry_in *in);
