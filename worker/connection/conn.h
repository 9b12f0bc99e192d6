/* A connection: its life, its output, and the reasons why it may not be reading.
 *
 * Callbacks only record what they want. Everything that touches the transport happens once a turn,
 * when the connection is settled, so no callback can see a connection vanish under it. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/ipc/arrival.h"
#include "worker/loop/wheel.h"
#include "worker/self.h"

#include <sys/types.h>

/* What carries the bytes: a socket, or the test harness. */
typedef struct transport {
    ssize_t (*send)(conn *c, ferry_str bytes); /* 0 if it is full, negative if it is broken */
    void (*watch)(conn *c);                    /* `reading` or `blocked` has changed */
    void (*shutdown)(conn *c);
    uint32_t (*unsent)(conn *c); /* taken by `send`, and not yet by the peer */
    void (*close)(conn *c, bool reset);
    void (*free)(conn *c);
} transport;

/* What the connections of one listener have in common. */
typedef struct endpoint {
    const char *url;
    const struct pipeline *pipeline;
    const limits *limits;
} endpoint;

typedef enum conn_phase {
    CONN_OPEN,
    CONN_FINISHING, /* it reads no more, and waits for its calls and futures */
    CONN_ENDING,    /* the close hooks run when it is next settled */
    CONN_FLUSHING,  /* the handlers are closed, and output is left */
    CONN_LINGERING, /* all is sent, and input is discarded so that closing causes no reset */
    CONN_CLOSED,    /* only pins keep the memory */
    CONN_FROZEN,    /* on its way between two workers: nothing touches it */
} conn_phase;

typedef enum conn_kind {
    CONN_ACCEPTED,
    CONN_ACTOR,
    CONN_OWNED,    /* outbound: it moves with its owner, and ends with it */
    CONN_RESIDENT, /* outbound, and nobody's: it never moves, and keeps no worker alive */
    CONN_KINDS,
} conn_kind;

/* Each direction ends in two steps: somebody wants it, and then it has been dealt with. */
typedef enum conn_half { HALF_OPEN, HALF_ENDING, HALF_ENDED } conn_half;

typedef enum conn_pause_reason {
    PAUSE_MODULE = 1,
    PAUSE_OUTPUT = 2,
    PAUSE_CALLS = 4,
    PAUSE_TASKS = 8,
    PAUSE_MOVE = 16,
    PAUSE_PROTOCOL = 32,
    PAUSE_BUS = 64,
} conn_pause_reason;

/* What most connections never need. */
typedef struct conn_extras_block {
    list attachments;
    list waiters;   /* futures for flush and close */
    buffer removed; /* pointers to contexts */
    struct presence *presence;
    struct tunnel *tunnel;
    struct outbound_link *link;
    struct dial *dial; /* while it is connecting */
    uint32_t awaited;  /* replies that it must go on reading for */
} conn_extras_block;

struct conn {
    const transport *transport;
    const endpoint *endpoint;
    ferry_ctx *head;
    buffer output;
    conn_extras_block *extras;
    conn *next_touched;
    list link; /* in conn_all */
    timer timer;
    uint32_t active_at; /* the low bits of the time of its last traffic */
    uint32_t idle_timeout;
    uint32_t unsent_seen;
    uint32_t pins;  /* futures and listeners that refer to it */
    uint32_t calls; /* that have been suspended */
    peer peer;
    uint8_t phase, pauses;
    uint8_t thawed_phase; /* while it is frozen */
    uint8_t input_half : 2, output_half : 2;
    uint8_t kind : 2;
    bool touched : 1;
    bool last_words : 1;           /* its output is ending, but takes writes until it is settled */
    bool replay : 1;               /* decoders may hold input that they have not been shown */
    bool deaf : 1;                 /* input is thrown away */
    bool broken : 1;               /* so is output */
    bool reading : 1, blocked : 1; /* what the transport is asked to watch for */
    bool unwritable : 1;           /* output has passed the high water mark, and not yet the low */
    bool duplex : 1;               /* and that does not pause its reading */
    bool told_unwritable : 1, told_to_stop : 1;
    bool detached : 1; /* from the bus */
    bool failed : 1;   /* it is ending because of an error that no handler took */
    bool stays : 1;    /* it has been found unable to move */
    bool suspect : 1;  /* it was in a batch that could not be restored */
};

/* For a connection with no socket, which the function makes, frozen. */
extern const transport no_transport;
conn *no_transport_conn(const endpoint *e, const peer *from, void *unused);

static inline bool conn_has_socket(const conn *c) {
    return c->transport != &no_transport;
}

static inline bool conn_is_outbound(const conn *c) {
    return c->kind >= CONN_OWNED;
}

/* For the log: "from ADDRESS", "to ADDRESS" or "of an actor". Valid until the next call. */
const char *conn_describe(const conn *c);

/* Called when a connection has no pin that could end before its close, and it or its owner is
 * paused for a move. */
extern void (*conn_on_quiet)(void);

/* All connections that are not closed. */
extern list conn_all;
uint32_t conn_count(void);
uint32_t conn_count_of(conn_kind kind);

/* Makes a frozen connection with no handlers, in memory that the transport provides. */
void conn_init(conn *c, const transport *t, const endpoint *e, const peer *from);

/* It is an actor or accepted, as its pipeline says, until this is called. */
void conn_set_kind(conn *c, conn_kind kind);

/* Gives a new connection its listener's pipeline, and opens it. */
void conn_open(conn *c);

/* Opens it with that handler alone, which builds the pipeline when the time has come. */
void conn_open_gated(conn *c, const char *gate);

void conn_freeze(conn *c);
void conn_thaw(conn *c);

/* Lets go of a frozen connection, with no hook and nothing sent: it lives on elsewhere. */
void conn_discard(conn *c);

conn_extras_block *conn_extras(conn *c);

/* NULL without TLS. */
static inline struct tunnel *conn_tunnel(const conn *c) {
    return c->extras ? c->extras->tunnel : NULL;
}

/* Longer ones are cut to the most that the setting allows, which `active_at` can measure. */
static inline void conn_set_idle_timeout(conn *c, uint64_t timeout) {
    const uint32_t longest = 30U * 24 * 60 * 60 * 1000;
    c->idle_timeout = timeout < longest ? (uint32_t)timeout : longest;
}

/* Whether its handlers still get events. */
static inline bool conn_is_live(const conn *c) {
    return c->phase <= CONN_FINISHING;
}

static inline bool conn_takes_input(const conn *c) {
    return !c->pauses && !c->deaf;
}

static inline bool conn_takes_output(const conn *c) {
    return c->phase <= CONN_ENDING && (c->output_half == HALF_OPEN || c->last_words) && !c->broken;
}

/* Has it settled at the end of this turn. */
void conn_enlist(conn *c);
static inline void conn_touch(conn *c) {
    if (!c->touched) conn_enlist(c);
}

/* NULL is harmless for both. */
static inline void conn_pin(conn *c) {
    if (c) c->pins++;
}

static inline void conn_unpin(conn *c) {
    if (c && (--c->pins == 0 || c->phase != CONN_OPEN)) conn_touch(c);
}

void conn_pause(conn *c, conn_pause_reason reason);
void conn_resume(conn *c, conn_pause_reason reason);

/* From the pipeline. conn_take_output takes the buffer's memory if the output so far fits before
 * its content, and otherwise copies. */
int conn_write(conn *c, ferry_str bytes);
int conn_take_output(conn *c, buffer *bytes);

/* From the transport. */
void conn_received(conn *c, ferry_str bytes);
void conn_received_end(conn *c);
void conn_unblocked(conn *c);

/* Room in the first decoder's own buffer, if it is collecting something large; or NULL. Follow with
 * conn_received, with a NULL pointer. */
char *conn_input_room(conn *c, size_t *size);

/* Ends its output after what has been written so far. */
void conn_shutdown(conn *c);

/* Ways to end it, from the gentlest. conn_finish still decodes what has arrived. */
void conn_stop(conn *c); /* tells the `stop` hooks, or else finishes; not for outbound ones */
void conn_finish(conn *c);
void conn_close(conn *c);
void conn_abort(conn *c);

/* Runs the close hooks now if they are due. Not for use inside a callback. */
void conn_end_handlers(conn *c);

/* Returns whether any connection needed it. */
bool conn_settle_all(void);
uint32_t conn_unsettled(void);
