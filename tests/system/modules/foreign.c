/* A singleton actor that reads a FIFO through ferry_poll, and publishes each byte on "bytes". */
#include "testing.h"

#include <sys/socket.h>

typedef struct reader {
    int fd;
    bool open;
} reader;

static const char *path;

static void reader_ready(ferry_ctx *ctx, int fd, int events, void *arg) {
    unsigned char byte;
    if (ferry_state(ctx) != arg || events != FERRY_READABLE) abort();
    if (read(fd, &byte, 1) != 1) return;
    ferry_out *values = ferry_pack();
    ferry_put_uint(values, byte);
    ferry_put_int(values, getpid());
    ferry_publish(FERRY_STR("bytes"), values);
}

static int reader_open(ferry_ctx *ctx) {
    reader *r = ferry_state(ctx);
    r->fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    r->open = r->fd >= 0;
    return ferry_poll(ctx, r->fd, FERRY_READABLE, reader_ready, r);
}

static void reader_release(void *state) {
    reader *r = state;
    if (r->open) close(r->fd);
}

/* A watch that waits to write, is changed to wait for that byte, and then stops itself. */
static int pair[2];
static ferry_future exchanged;

static void exchange_ready(ferry_ctx *ctx, int fd, int events, void *arg) {
    if (events == FERRY_WRITABLE) {
        if (write(pair[1], "x", 1) != 1) abort();
        ferry_poll(NULL, fd, FERRY_READABLE, exchange_ready, NULL);
    } else {
        ferry_poll_stop(fd);
        if (ferry_succeed(exchanged, NULL))
            abort(); /* the byte is unread, so it must not run again */
    }
}

static int exchange_end(ferry_call *call) {
    close(pair[0]);
    close(pair[1]);
    return ferry_in_error(ferry_args(call));
}

static ferry_future linger(ferry_future done, void *arg) {
    return ferry_sleep(10);
}

static int exchange(ferry_call *call) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) return FERRY_EIO;
    exchanged = ferry_promise();
    ferry_poll(NULL, pair[0], FERRY_READABLE | FERRY_WRITABLE, exchange_ready, NULL);
    return ferry_await(call, ferry_then(exchanged, linger, NULL), exchange_end, NULL);
}

static void wait_in_ready(ferry_ctx *ctx, int fd, int events, void *arg) {
    ferry_poll_stop(fd);
    ferry_out *outcome = ferry_pack();
    ferry_put_str(outcome, ferry_cstr(ferry_error_name(ferry_wait(ferry_sleep(1)))));
    ferry_succeed(exchanged, outcome);
}

/* A task that waits for a watch, whose callback tries to wait as well. */
static int wait_within_wait(ferry_call *call) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) return FERRY_EIO;
    exchanged = ferry_promise();
    ferry_poll(NULL, pair[0], FERRY_WRITABLE, wait_in_ready, NULL);
    ferry_wait(exchanged);
    exchange_end(call);
    return ferry_copy(ferry_reply(call), ferry_result(exchanged));
}

/* Gives the outcomes of watching nothing, a closed descriptor, and one that cannot be watched. */
static int misuse(ferry_call *call) {
    int file = open("/dev/null", O_RDONLY | O_CLOEXEC), closed = dup(file);
    close(closed);
    int fds[] = {-1, closed, file};
    ferry_put_array(ferry_reply(call), 3);
    for (size_t i = 0; i < 3; i++) {
        int code = ferry_poll(ferry_call_ctx(call), fds[i], FERRY_READABLE, exchange_ready, NULL);
        ferry_put_str(ferry_reply(call), ferry_cstr(ferry_error_name(code)));
        ferry_poll_stop(fds[i]);
    }
    return close(file);
}

FERRY_MODULE(m) {
    ferry_method(m, "exchange", exchange, NULL);
    ferry_blocking_method(m, "wait_within_wait", wait_within_wait, NULL);
    ferry_method(m, "misuse", misuse, NULL);
    FERRY_ACTOR(
        m, "reader", 0, .open = reader_open, .moved = reader_open,
        .state = {.size = sizeof(reader), .flags = FERRY_STATE_SCRATCH, .release = reader_release});
    path = ferry_setting(m, "path", NULL);
    return path ? ferry_actor_singleton(m, "reader", "") : 0;
}
