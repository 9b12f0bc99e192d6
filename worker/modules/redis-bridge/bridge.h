/* Carries topics between servers through one Redis stream.
 *
 * A singleton actor subscribes to the topics, and keeps their messages in a backlog until Redis has
 * confirmed them. It reads the stream from its position, and publishes what other servers wrote.
 * Its two connections hold nothing that matters, so either may be dropped at any moment. */
#pragma once

#include "backlog.h"

#include <hiredis/hiredis.h>

enum { ORIGIN_BYTES = 32, POSITION_BYTES = 48, LONGEST_STREAM_NAME = 256, MOST_TOPICS = 1024 };

typedef struct bridge_settings {
    char url[600];
    const char *user, *password, *stream;
    const char *topics[MOST_TOPICS]; /* sorted */
    size_t topic_count;
    int64_t max_stream, max_backlog, max_message, timeout;
} bridge_settings;

extern bridge_settings settings;

bool settings_has_topic(ferry_str topic);
int settings_read(ferry_module *m);

typedef enum tally { SENT, RECEIVED, DROPPED, MISSED, MALFORMED, DISCONNECTS, TALLIES } tally;

/* The actor's state. */
typedef struct bridge {
    char origin[ORIGIN_BYTES + 1]; /* marks this server's entries; new whenever the actor is */
    backlog backlog;
    char stream[LONGEST_STREAM_NAME + 1];
    char position[POSITION_BYTES]; /* the last entry read there; empty until its end is known */
    uint64_t entry_number;         /* that entry's, so that trimmed ones can be counted */
    uint64_t tallies[TALLIES], reported[TALLIES];

    /* These do not move. */
    uint32_t per_read; /* entries to ask for */
    uint32_t retry_delay;
    bool retry_is_due, outage_is_logged;
} bridge;

/* One of the actor's connections. */
typedef struct role {
    const char *name;
    void (*ready)(ferry_ctx *link, bridge *b); /* it is logged in */
    /* Returns why the connection cannot go on, or NULL. */
    const char *(*reply)(ferry_ctx *link, bridge *b, const redisReply *r);
} role;

extern const role sender_role, receiver_role;

/* Sends the front of the backlog, unless a batch is on its way or there is no connection. */
void sender_flush(ferry_ctx *actor);

/* The actor's timers. */
enum { TIMER_RECONNECT, TIMER_REPORT, TIMER_STOP };

int link_register(ferry_module *m);

/* Makes the connections that are missing. */
void link_connect_all(ferry_ctx *actor);

/* NULL unless it is logged in. */
ferry_ctx *link_find(ferry_ctx *actor, const role *r);
bool link_is_waiting(ferry_ctx *link);

/* Sends a command, whose reply is due within the timeout after `blocks` milliseconds. */
void link_send(ferry_ctx *link, int count, const char **words, const size_t *lengths,
               uint64_t blocks);

/* If the reply to the command just sent grows past that, a new connection takes this one's place.
 */
void link_limit_reply(ferry_ctx *link, size_t bytes);

static inline bool reply_is_array(const redisReply *r, size_t count) {
    return r->type == REDIS_REPLY_ARRAY && r->elements == count;
}
