/* A connection to Redis, with one command in flight at most. ferry carries the bytes, since hiredis
 * would block on a name, and hiredis speaks the protocol. Any failure just closes the connection,
 * and the actor makes another. */
#include "bridge.h"

#define LINK_HANDLER "redis-bridge-link"

enum { FIRST_RETRY_MS = 50, LONGEST_RETRY_MS = 2000 };

typedef struct redis_link {
    const role *role; /* NULL after a move, and once it is being renewed */
    redisReader *reader;
    size_t reply_bytes, reply_limit; /* so far, and at most; a limit of 0 is none */
    bool logged_in, waiting;
    bool proven; /* a command other than the login has succeeded */
} redis_link;

static bridge *bridge_of(ferry_ctx *link) {
    return ferry_state(ferry_owner(link));
}

static int link_fail(ferry_ctx *link, const char *why) {
    bridge *b = bridge_of(link);
    if (b && !b->outage_is_logged)
        ferry_log(FERRY_WARN, "redis-bridge: Redis is out of reach: %s", why);
    if (b) b->outage_is_logged = true;
    ferry_abort(link);
    return 0;
}

void link_send(ferry_ctx *link, int count, const char **words, const size_t *lengths,
               uint64_t blocks) {
    char *command;
    long long length = redisFormatCommandArgv(&command, count, words, lengths);
    if (length < 0) {
        link_fail(link, "out of memory");
        return;
    }
    redis_link *l = ferry_state(link);
    l->waiting = true;
    l->reply_bytes = l->reply_limit = 0;
    ferry_write(link, (ferry_str){command, (size_t)length});
    redisFreeCommand(command);
    ferry_timer_start(link, 0, blocks + (uint64_t)settings.timeout, 0);
}

void link_limit_reply(ferry_ctx *link, size_t bytes) {
    ((redis_link *)ferry_state(link))->reply_limit = bytes;
}

bool link_is_waiting(ferry_ctx *link) {
    return ((const redis_link *)ferry_state(link))->waiting;
}

ferry_ctx *link_find(ferry_ctx *actor, const role *r) {
    ferry_ctx *link = ferry_outbound(actor, r->name);
    const redis_link *l = ferry_state(link);
    return l && l->logged_in ? link : NULL;
}

static bool link_is_proven(ferry_ctx *actor, const role *r) {
    const redis_link *l = ferry_state(link_find(actor, r));
    return l && l->proven;
}

/* An idle sender has had no chance to prove itself. */
static void outage_review(ferry_ctx *actor, bridge *b) {
    bool sends = b->backlog.count ? link_is_proven(actor, &sender_role)
                                  : link_find(actor, &sender_role) != NULL;
    if (!sends || !link_is_proven(actor, &receiver_role)) return;
    if (b->outage_is_logged) ferry_log(FERRY_INFO, "redis-bridge: Redis is within reach again");
    b->outage_is_logged = false;
    b->retry_delay = 0;
}

/* Returns why the connection cannot go on, or NULL. */
static const char *link_take(ferry_ctx *link, redis_link *l, bridge *b, const redisReply *r) {
    if (r->type == REDIS_REPLY_ERROR) return r->str;
    if (!l->waiting) return "it sent a reply to nothing";
    l->waiting = false;
    ferry_timer_stop(link, 0);
    const char *why = NULL;
    if (l->logged_in) {
        why = l->role->reply(link, b, r);
        l->proven = !why;
    } else {
        l->logged_in = true;
        l->role->ready(link, b);
    }
    if (!why && b->retry_delay) outage_review(ferry_owner(link), b);
    return why;
}

/* Nothing is wrong with Redis, so this is no outage. */
static int link_renew(ferry_ctx *link, redis_link *l) {
    l->role = NULL;
    ferry_timer_start(ferry_owner(link), TIMER_RECONNECT, 0, 0);
    ferry_abort(link);
    return 0;
}

static int link_read(ferry_ctx *link, ferry_msg *msg) {
    redis_link *l = ferry_state(link);
    bridge *b = bridge_of(link);
    ferry_str bytes = ferry_msg_bytes(msg);
    if (!b || !l->reader) return 0;
    l->reply_bytes += bytes.len;
    if (l->reply_limit && l->reply_bytes > l->reply_limit) return link_renew(link, l);
    redisReaderFeed(l->reader, bytes.ptr, bytes.len);
    void *reply;
    while (ferry_is_open(link)) {
        if (redisReaderGetReply(l->reader, &reply)) return link_fail(link, l->reader->errstr);
        if (!reply) break;
        const char *why = link_take(link, l, b, reply);
        if (why) link_fail(link, why);
        freeReplyObject(reply);
    }
    return 0;
}

static int link_error(ferry_ctx *link, int code, const char *cause) {
    return link_fail(link, cause);
}

static int link_eof(ferry_ctx *link) {
    return link_fail(link, "it closed the connection");
}

static int link_timer(ferry_ctx *link, uint32_t tag) {
    return link_fail(link, "no reply came in time");
}

static void retry_plan(ferry_ctx *actor, bridge *b) {
    if (b->retry_is_due) return;
    b->retry_is_due = true;
    b->retry_delay = b->retry_delay ? b->retry_delay * 2 : FIRST_RETRY_MS;
    if (b->retry_delay > LONGEST_RETRY_MS) b->retry_delay = LONGEST_RETRY_MS;
    ferry_timer_start(actor, TIMER_RECONNECT, b->retry_delay, 0);
}

/* Connecting pins the actor, so two attempts that took turns could keep it from ever moving. */
static void attempt_give_up(ferry_ctx *actor, const role *r) {
    if (!link_find(actor, r)) ferry_abort(ferry_outbound(actor, r->name));
}

static void link_close(ferry_ctx *link) {
    const redis_link *l = ferry_state(link);
    bridge *b = bridge_of(link);
    if (!b || !l->role) return;
    link_fail(link, "the connection broke");
    b->tallies[DISCONNECTS] += l->logged_in;
    attempt_give_up(ferry_owner(link), l->role == &sender_role ? &receiver_role : &sender_role);
    retry_plan(ferry_owner(link), b);
}

static void link_log_in(ferry_ctx *link) {
    if (!settings.password)
        link_send(link, 1, (const char *[]){"PING"}, NULL, 0);
    else if (!settings.user)
        link_send(link, 2, (const char *[]){"AUTH", settings.password}, NULL, 0);
    else
        link_send(link, 3, (const char *[]){"AUTH", settings.user, settings.password}, NULL, 0);
}

/* One that has come through a move has lost its parser, and may be for other settings. */
static void link_connect(ferry_ctx *actor, const role *r) {
    ferry_ctx *link = ferry_outbound(actor, r->name);
    redis_link *l = ferry_state(link);
    if (l && l->role) return;
    ferry_abort(link);
    ferry_connect(actor, r->name, settings.url);
    link = ferry_outbound(actor, r->name);
    if (!(l = ferry_state(link))) {
        retry_plan(actor, ferry_state(actor));
        return;
    }
    l->role = r;
    if ((l->reader = redisReaderCreate()))
        link_log_in(link);
    else
        link_fail(link, "out of memory");
}

void link_connect_all(ferry_ctx *actor) {
    ((bridge *)ferry_state(actor))->retry_is_due = false;
    link_connect(actor, &sender_role);
    link_connect(actor, &receiver_role);
}

static void link_release(void *state) {
    redis_link *l = state;
    if (l->reader) redisReaderFree(l->reader);
}

int link_register(ferry_module *m) {
    FERRY_HANDLER(m, LINK_HANDLER, .read = link_read, .error = link_error, .eof = link_eof,
                  .timer = link_timer, .close = link_close,
                  .state = {.size = sizeof(redis_link),
                            .flags = FERRY_STATE_SCRATCH,
                            .release = link_release});
    return ferry_pipeline(m, LINK_HANDLER, LINK_HANDLER);
}
