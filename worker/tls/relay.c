/* Each direction reads once a turn into a buffer that all relays share, and writes straight on.
 * Only what the other side does not take is kept, and that direction reads no more until it has
 * gone. So a request and its reply cost two reads and two writes, and an idle relay holds no
 * buffer. */
#include "worker/tls/relay.h"

#include "shared/base/buffer.h"
#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "shared/net/shortage.h"
#include "shared/tls/plaintext.h"
#include "worker/loop/loop.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum { RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH, TURN_BYTES = 4 * RECORD_BYTES };

/* The far end judges a slow peer by what the relay takes from it. If the kernel queued megabytes,
 * the relay would take nothing for minutes from a download that is going well. */
enum { MOST_UNSENT = 2 * TURN_BYTES };

/* A lingering relay closes once the peer has everything and has been silent this long. */
enum { LINGER_MS = 300, DISMISSAL_MS = 1000 };

/* A Unix socket that is watched for this alone wakes the loop only when it hangs up. */
enum { HANG_UP = UV_PRIORITIZED };

typedef struct side {
    uv_poll_t poll;
    int fd, events; /* restarting a poll costs two system calls, even with the same events */
} side;

typedef enum flow_state { FLOW_OPEN, FLOW_ENDING, FLOW_ENDED } flow_state;

typedef struct flow {
    buffer held;
    flow_state state; /* FLOW_ENDING: its source has ended, and the other side has yet to hear */
} flow;

struct relay {
    list link;
    SSL *ssl; /* NULL once the relay has ended */
    relay_ready *ready;
    void *owner;
    side secure, plain;
    flow inward, outward;
    timer timer;
    uint64_t heard_at, progress_at, close_timeout;
    int unsent_seen;
    unsigned handles;
    bool more_to_decrypt; /* reading goes on when the socket is writable, with no new input */
    bool hung_up;         /* the far end has gone, so what it wrote can be read without waiting */
};

static list relays = LIST_INIT(relays);
static char shared_buffer[TURN_BYTES];

static void relay_polled(uv_poll_t *poll, int status, int events);

uint32_t relay_count(void) {
    return atomic_load_explicit(&self.seat->connections, memory_order_relaxed);
}

static void count_set(uint32_t count) {
    atomic_store_explicit(&self.seat->connections, count, memory_order_relaxed);
}

static void side_open(relay *r, side *s, int fd) {
    s->fd = fd;
    MUST(uv_poll_init(loop_uv(), &s->poll, fd) == 0);
    s->poll.data = r;
    r->handles++;
}

static void side_watch(side *s, int events) {
    if (events != s->events) uv_poll_start(&s->poll, s->events = events, relay_polled);
}

static void side_closed(uv_handle_t *handle) {
    relay *r = handle->data;
    if (!--r->handles) free(r);
}

static void side_close(side *s) {
    if (s->fd >= 0) uv_close((uv_handle_t *)&s->poll, side_closed);
    fd_close(&s->fd);
}

static void relay_end(relay *r) {
    libssl.SSL_free(r->ssl);
    r->ssl = NULL;
    side_close(&r->secure);
    side_close(&r->plain);
    buffer_free(&r->inward.held);
    buffer_free(&r->outward.held);
    timer_stop(&r->timer);
    list_remove(&r->link);
    count_set(relay_count() - 1);
}

/* Neither side may take a stream that was cut short for a whole one. */
static void relay_cut(relay *r) {
    setsockopt(r->secure.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (r->plain.fd >= 0) plaintext_mark_cut(r->plain.fd);
    relay_end(r);
}

/* Returns 0 if OpenSSL only has to wait. */
static int relay_judge(relay *r, int error) {
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
    const char *why = libssl_reason(r->ssl);
    log_debug("a connection broke: %s", why);
    return FERRY_EIO;
}

/* What is left of `bytes`, which are the flow's own or else new, waits in the flow. */
static int flow_keep(flow *f, ferry_str bytes, size_t used) {
    if (!buffer_length(&f->held))
        return buffer_append(&f->held, bytes.ptr + used, bytes.len - used);
    buffer_consume(&f->held, used);
    return 0;
}

static bool flow_is_clear(const flow *f, flow_state state) {
    return f->state == state && !buffer_length(&f->held);
}

static int inward_send(relay *r, ferry_str bytes) {
    ssize_t sent = send(r->plain.fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    if (sent >= 0 || shortage_passes(errno))
        return flow_keep(&r->inward, bytes, (size_t)MAX(sent, 0));
    r->hung_up = true;
    return errno == EPIPE || errno == ECONNRESET ? 0 : FERRY_EIO;
}

/* OpenSSL reads ahead, and once it holds nothing more, another call could only find EAGAIN. */
static int inward_read(relay *r) {
    size_t length = 0;
    int result;
    do {
        result = libssl.SSL_read(r->ssl, shared_buffer + length, RECORD_BYTES);
        length += (size_t)MAX(result, 0);
        r->more_to_decrypt = result > 0 && libssl.SSL_has_pending(r->ssl);
    } while (r->more_to_decrypt && length + RECORD_BYTES <= TURN_BYTES);

    int error = result > 0 ? SSL_ERROR_NONE : libssl.SSL_get_error(r->ssl, result);
    r->more_to_decrypt |= error == SSL_ERROR_WANT_WRITE;
    if (length && inward_send(r, (ferry_str){shared_buffer, length})) return FERRY_EIO;
    if (error == SSL_ERROR_ZERO_RETURN) r->inward.state = FLOW_ENDING;
    return error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN ? 0 : relay_judge(r, error);
}

/* Closing with input unread would send a reset, which can destroy output on its way. */
static int inward_discard(relay *r) {
    ssize_t length = recv(r->secure.fd, shared_buffer, sizeof shared_buffer, 0);
    if (!length) r->inward.state = FLOW_ENDED;
    return length >= 0 || shortage_passes(errno) ? 0 : FERRY_EIO;
}

static int inward_advance(relay *r, int secure, int plain) {
    flow *f = &r->inward;
    if (r->hung_up) return f->state == FLOW_OPEN && (secure & UV_READABLE) ? inward_discard(r) : 0;
    bool readable = (secure & UV_READABLE) || r->more_to_decrypt;
    int failed = 0;
    if ((plain & UV_WRITABLE) && buffer_length(&f->held))
        failed = inward_send(r, buffer_bytes(&f->held));
    else if (readable && flow_is_clear(f, FLOW_OPEN))
        failed = inward_read(r);
    if (!failed && flow_is_clear(f, FLOW_ENDING)) {
        shutdown(r->plain.fd, SHUT_WR);
        f->state = FLOW_ENDED;
    }
    return failed;
}

static int outward_send(relay *r, ferry_str bytes) {
    size_t sent = 0;
    int result = 1;
    while (sent < bytes.len && result > 0) {
        result = libssl.SSL_write(r->ssl, bytes.ptr + sent, (int)(bytes.len - sent));
        sent += (size_t)MAX(result, 0);
    }
    if (result <= 0 && relay_judge(r, libssl.SSL_get_error(r->ssl, result))) return FERRY_EIO;
    return flow_keep(&r->outward, bytes, sent);
}

static int outward_read(relay *r) {
    ssize_t length = recv(r->plain.fd, shared_buffer, sizeof shared_buffer, 0);
    if (length > 0) return outward_send(r, (ferry_str){shared_buffer, (size_t)length});
    if (length < 0 && shortage_passes(errno)) return 0;
    r->outward.state = FLOW_ENDING;
    return plaintext_was_cut(r->plain.fd) ? FERRY_EIO : 0;
}

static int outward_end(relay *r) {
    int result = libssl.SSL_shutdown(r->ssl);
    if (result < 0) return relay_judge(r, libssl.SSL_get_error(r->ssl, result));
    shutdown(r->secure.fd, SHUT_WR);
    r->outward.state = FLOW_ENDED;
    return 0;
}

static int outward_advance(relay *r, int secure, int plain) {
    flow *f = &r->outward;
    int failed = 0;
    if ((secure & UV_WRITABLE) && buffer_length(&f->held))
        failed = outward_send(r, buffer_bytes(&f->held));
    else if (((plain & UV_READABLE) || r->hung_up) && flow_is_clear(f, FLOW_OPEN))
        failed = outward_read(r);
    return !failed && flow_is_clear(f, FLOW_ENDING) ? outward_end(r) : failed;
}

static void relay_watch(relay *r) {
    bool takes_input = flow_is_clear(&r->inward, FLOW_OPEN);
    bool takes_output = flow_is_clear(&r->outward, FLOW_OPEN);
    bool writes = (r->outward.state != FLOW_ENDED && (!takes_output || r->hung_up)) ||
                  (takes_input && r->more_to_decrypt);
    side_watch(&r->secure, (takes_input ? UV_READABLE : 0) | (writes ? UV_WRITABLE : 0));
    int plain =
        (takes_output ? UV_READABLE : HANG_UP) | (buffer_length(&r->inward.held) ? UV_WRITABLE : 0);
    if (r->plain.fd >= 0) side_watch(&r->plain, r->hung_up ? 0 : plain);
}

/* Once the far end has gone, nobody else watches over a peer that is slow to take the rest. */
static void relay_review(timer *t) {
    relay *r = CONTAINER_OF(t, relay, timer);
    int unsent = 0;
    ioctl(r->secure.fd, SIOCOUTQ, &unsent);
    if (unsent && unsent != r->unsent_seen) r->progress_at = turn_time;
    r->unsent_seen = unsent;
    bool delivered = r->outward.state == FLOW_ENDED && !unsent;
    bool expired = turn_time - r->progress_at >= r->close_timeout;
    if (delivered && (expired || turn_time - r->heard_at >= LINGER_MS)) {
        relay_end(r);
    } else if (expired) {
        self_count(closed_deadline);
        relay_cut(r);
    } else {
        timer_start(t, turn_time + MIN(LINGER_MS, r->close_timeout));
    }
}

static int relay_note_hang_up(relay *r) {
    if (timer_running(&r->timer)) return 0;
    buffer_free(&r->inward.held);
    r->more_to_decrypt = false;
    if (r->inward.state == FLOW_ENDING) r->inward.state = FLOW_ENDED;
    r->progress_at = turn_time;
    timer_start(&r->timer, turn_time);
    bool blocked = buffer_length(&r->outward.held);
    return blocked && plaintext_was_cut(r->plain.fd) ? FERRY_EIO : 0;
}

/* The arguments are what each socket is ready for. */
static void relay_advance(relay *r, int secure, int plain) {
    if (secure & UV_READABLE) r->heard_at = turn_time;
    if (secure & UV_WRITABLE) r->progress_at = turn_time;
    if (inward_advance(r, secure, plain) || outward_advance(r, secure, plain) ||
        (r->hung_up && relay_note_hang_up(r)))
        relay_cut(r);
    else if (r->inward.state == FLOW_ENDED && r->outward.state == FLOW_ENDED)
        relay_end(r);
    else
        relay_watch(r);
}

/* After an error libuv has stopped the poll, and reading or writing tells the rest. */
static void relay_polled(uv_poll_t *poll, int status, int events) {
    relay *r = poll->data;
    side *s = CONTAINER_OF(poll, side, poll);
    loop_wake();
    if (status) s->events = 0;
    if (s == &r->plain) {
        r->hung_up |= status || (events & HANG_UP);
        relay_advance(r, 0, events);
    } else if (r->owner) {
        r->ready(r->owner);
    } else if (status && !flow_is_clear(&r->inward, FLOW_OPEN)) {
        relay_cut(r);
    } else {
        relay_advance(r, status ? UV_READABLE | UV_WRITABLE : events, 0);
    }
}

relay *relay_new(int socket, SSL *ssl, relay_ready *ready, void *owner) {
    relay *r = ssl && libssl.SSL_set_fd(ssl, socket) ? malloc(sizeof *r) : NULL;
    if (!r) {
        libssl.SSL_free(ssl);
        libssl.ERR_clear_error();
        fd_close(&socket);
        return NULL;
    }
    libssl.SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                 SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    libssl.SSL_set_read_ahead(ssl, true);
    *r = (relay){
        .ssl = ssl, .ready = ready, .owner = owner, .plain.fd = -1, .timer.fire = relay_review};
    side_open(r, &r->secure, socket);
    list_append(&relays, &r->link);
    count_set(relay_count() + 1);
    return r;
}

void relay_wait(relay *r, int events) {
    side_watch(&r->secure, events);
}

void relay_join(relay *r, int plaintext, uint64_t close_timeout) {
    r->owner = NULL;
    r->close_timeout = close_timeout;
    r->more_to_decrypt = libssl.SSL_has_pending(r->ssl);
    libssl.SSL_free_buffers(r->ssl);
    setsockopt(r->secure.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT}, sizeof(int));
    side_open(r, &r->plain, plaintext);
    relay_advance(r, 0, 0);
}

void relay_dismiss(relay *r) {
    r->owner = NULL;
    r->hung_up = true;
    r->heard_at = turn_time;
    r->close_timeout = DISMISSAL_MS;
    r->outward.state = FLOW_ENDED;
    shutdown(r->secure.fd, SHUT_WR);
    relay_advance(r, 0, 0);
}

uint32_t relay_cut_all(void) {
    uint32_t undelivered = 0;
    LIST_EACH(relay, r, &relays, link) {
        undelivered += r->outward.state != FLOW_ENDED;
        if (r->outward.state == FLOW_ENDED)
            relay_end(r);
        else
            relay_cut(r);
    }
    return undelivered;
}
