/* An actor that talks to Redis with hiredis's asynchronous client, through ferry_poll. */
#include <async.h>
#include <ferry.h>
#include <stdlib.h>

typedef struct database {
    ferry_ctx *actor;
    redisAsyncContext *redis; /* NULL once hiredis has freed it */
    int events;
} database;

static const char *path, *password;

static void database_ready(ferry_ctx *actor, int fd, int events, void *arg) {
    database *d = arg;
    if (events & FERRY_READABLE) redisAsyncHandleRead(d->redis);
    if (d->redis && (events & FERRY_WRITABLE)) redisAsyncHandleWrite(d->redis);
}

static void database_want(database *d, int more, int fewer) {
    d->events = (d->events | more) & ~fewer;
    ferry_poll(d->actor, d->redis->c.fd, d->events, database_ready, d);
}

static void read_add(void *d) {
    database_want(d, FERRY_READABLE, 0);
}

static void read_remove(void *d) {
    database_want(d, 0, FERRY_READABLE);
}

static void write_add(void *d) {
    database_want(d, FERRY_WRITABLE, 0);
}

static void write_remove(void *d) {
    database_want(d, 0, FERRY_WRITABLE);
}

static void database_forget(void *arg) {
    database *d = arg;
    ferry_poll_stop(d->redis->c.fd);
    *d = (database){0};
}

static int database_connect(database *d, ferry_ctx *actor) {
    redisAsyncContext *redis = redisAsyncConnectUnix(path);
    if (!redis) return FERRY_ENOMEM;
    if (redis->err) {
        redisAsyncFree(redis);
        return FERRY_EIO;
    }
    *d = (database){actor, redis, 0};
    redis->ev.data = d;
    redis->ev.addRead = read_add;
    redis->ev.delRead = read_remove;
    redis->ev.addWrite = write_add;
    redis->ev.delWrite = write_remove;
    redis->ev.cleanup = database_forget;
    return redisAsyncCommand(redis, NULL, NULL, "AUTH %s", password) ? FERRY_EIO : 0;
}

static void database_release(void *state) {
    database *d = state;
    if (d->redis) redisAsyncFree(d->redis);
}

static void append_replied(redisAsyncContext *redis, void *reply, void *arg) {
    ferry_future *promise = arg;
    ferry_out *length = ferry_pack();
    if (reply && !ferry_put_int(length, ((const redisReply *)reply)->integer))
        ferry_try_succeed(*promise, length);
    else
        ferry_try_reject(*promise, FERRY_ELOST, "the connection to Redis broke");
    free(promise);
}

/* Appends to one key, and gives its length. */
static int append(ferry_call *call) {
    ferry_str bytes = ferry_get_str(ferry_args(call));
    database *d = ferry_state(ferry_call_ctx(call));
    int failed = d->redis ? 0 : database_connect(d, ferry_call_ctx(call));
    if (failed) return failed;
    ferry_future *promise = malloc(sizeof *promise);
    if (!promise) return FERRY_ENOMEM;
    *promise = ferry_defer(call);
    if (!redisAsyncCommand(d->redis, append_replied, promise, "APPEND k %b", bytes.ptr, bytes.len))
        return 0;
    free(promise);
    return FERRY_EIO;
}

static int append_ask(ferry_call *call) {
    ferry_out *args = ferry_pack();
    ferry_copy(args, ferry_args(call));
    return ferry_await(call, ferry_actor_ask("database", FERRY_STR(""), "append", args), NULL,
                       NULL);
}

FERRY_MODULE(m) {
    path = ferry_setting(m, "path", "");
    password = ferry_setting(m, "password", "");
    FERRY_ACTOR(m, "database", 0,
                .state = {.size = sizeof(database),
                          .flags = FERRY_STATE_SCRATCH,
                          .release = database_release});
    ferry_task(m, "append", append, NULL);
    return ferry_method(m, "append", append_ask, NULL);
}
