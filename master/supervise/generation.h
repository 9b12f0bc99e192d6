/* A generation: a snapshot, the memory that its workers share, and a child for each seat. */
#pragma once

#include "master/accept/listener.h"
#include "master/supervise/snapshot.h"
#include "shared/base/buffer.h"
#include "shared/bus/router.h"
#include "shared/ipc/channel.h"
#include "shared/ipc/launch.h"
#include "shared/memory/segment.h"

typedef struct generation generation;

/* See master/tls/pool.h for the second kind. */
typedef enum generation_kind { GENERATION_CODE, GENERATION_TLS } generation_kind;

typedef enum child_state {
    CHILD_ABSENT,
    CHILD_BACKOFF, /* it has crashed, and starts again at its deadline */
    CHILD_STARTING,
    CHILD_READY,
    CHILD_RETIRING,  /* it moves its connections away, and is stopped at its deadline */
    CHILD_STOPPING,  /* it has been told to finish, and is killed at its deadline */
    CHILD_DISMISSED, /* it was not needed any more before it was ready, and has been killed */
} child_state;

/* What the watchdog remembers between two ticks. Durations are milliseconds, added tick by tick. */
typedef struct child_watch {
    uint64_t turn, arrivals, task_deadline; /* the seat's, at the last tick */
    uint64_t still_for;                     /* it has had work, and finished no turn */
    uint64_t clogged_for;                   /* it has read nothing of what waits in its inbox */
    uint64_t overdue_for;                   /* its task has been past the deadline */
    bool had_work;
    bool reported; /* it has been still for stall_report, so nothing waits for it any more */
} child_watch;

/* One seat's worker, and what outlives it to the next. */
typedef struct child {
    generation *generation;
    seat *seat;
    uint32_t index;
    launch_role role;
    child_state state;
    pid_t pid; /* 0 unless it is running, or waits to be reaped */
    channel *control;
    int inbox[2];        /* the master's end and the worker's; -1 unless it has had connections */
    uint64_t dispatched; /* connections put in the inbox, less those taken back */
    uint64_t started_at, deadline;
    uint32_t restarts, crashes_in_a_row;
    char *last_crash;
    char *fate;       /* why it is about to end, if that is known */
    bool dead;        /* it has been reaped, and its last messages are being read */
    bool proven;      /* this seat has had a worker that became ready */
    bool renewed;     /* it has outgrown max_worker_memory, and a successor takes its connections */
    bool stalled;     /* it gets no connections for now */
    bool silent;      /* it has not answered about a batch of moving connections */
    bool awaited;     /* a reload waits for its report */
    bool has_parcels; /* a TLS worker has sent connections back that the master has not read */
    uint64_t questions; /* how many times it has been asked to compare */
    uint32_t incoming;  /* connections that are being moved to it */
    child_watch watch;
    party party; /* what the bus's router knows of it */
} child;

struct generation {
    list link;
    generation_kind kind;
    uint32_t number;
    snapshot *snapshot;
    const config *config;
    segment segment;
    int segment_fd;
    fd_list bells;
    listener **listeners;   /* in the configuration's order; NULL in a pool of TLS workers */
    generation *tls;        /* the pool that serves its TLS listeners, or NULL */
    uint32_t rotation;      /* the seat that was last given a connection */
    buffer introduction;    /* its first worker's MESSAGE_READY */
    struct series **series; /* by id, once the ledger has needed them */
    uint32_t series_count;
    uint64_t ends_at; /* set when its last I/O worker has gone */
    bool wanted;      /* it is serving, or a reload may yet make it so */
    bool served;      /* it has been the current one */
    bool force;       /* connections may move to it at the cost of state */
    bool outdated;    /* a pool whose workers are from before an upgrade */
    child children[];
};

/* Oldest first. */
extern list generations;

/* The one that gets new connections; NULL before the first is ready. */
extern generation *generation_current;

#define CHILD_EACH(c, g)                                                                           \
    for (child *c = (g)->children; (c) != (g)->children + (g)->segment.seat_count; (c)++)

/* Makes the shared memory and gets the listeners. It starts no worker. */
generation *generation_new(generation_kind kind, snapshot *s, uint32_t number, problem *p);

/* The part of that which an upgrade repeats. It takes over the descriptor. */
generation *generation_attach(generation_kind kind, snapshot *s, uint32_t number, int segment_fd,
                              problem *p);

void generation_free(generation *g);

/* Wakes every worker, in case a dead one owed a wake-up. */
void generation_ring_all(const generation *g);

/* What its workers call the module code of that id, as "method "add" of module demo". */
ferry_str generation_label(const generation *g, uint32_t id);
ferry_str generation_catalog(const generation *g);

static inline child *generation_trial(generation *g) {
    return &g->children[g->segment.seat_count - 1];
}

/* The master's own count, and every seat's. */
uint64_t generation_total(counter which);
