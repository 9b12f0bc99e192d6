/* The transport for real sockets. libuv reads, into one buffer for the whole worker.
 *
 * Output is never lent to libuv: a queued uv_write can be withdrawn only by closing its handle, and
 * a connection must be able to freeze and thaw at any moment. A socket that is full waits in a
 * small epoll set of its own, which the loop watches. */
#include "worker/connection/socket.h"

#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "shared/net/shortage.h"
#include "worker/connection/endpoint.h"
#include "worker/connection/reclaim.h"
#include "worker/connection/tunnel.h"
#include "worker/loop/loop.h"
#include "worker/loop/turn.h"
#include "worker/protocols/protocols.h"
#include "worker/task/future.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { READ_BYTES = TUNNEL_LARGEST_READ, WRITERS_PER_TURN = 256, SPARES = 4 };

/* One poll reads from every socket that is ready, and libuv repeats it up to 48 times while a
 * thousand are. So that a crowd of senders cannot make a turn last for minutes, each socket gets
 * only one small read in the rest of a turn that has lasted this long. */
enum { LONG_TURN_MS = 100, RATIONED_READ_BYTES = 4096 };

typedef struct socket_conn {
    conn conn;
    uv_tcp_t stream; /* also for Unix sockets; `data` is set while it is in the writers' set */
} socket_conn;

static int writers;
static int spares[SPARES]; /* so that a worker that is out of descriptors can still pack parcels */
static uv_poll_t writers_poll;
static const conn *filled_buffer; /* libuv would read from it again, but it has had its turn */
static uint64_t long_turn;        /* its turn_time */

static uv_stream_t *stream_of(conn *c) {
    return (uv_stream_t *)&((socket_conn *)c)->stream;
}

static conn *conn_of(void *handle) {
    return &CONTAINER_OF(handle, socket_conn, stream)->conn;
}

static int socket_fd(const conn *c) {
    return ((const socket_conn *)c)->stream.io_watcher.fd;
}

static char shared_buffer[READ_BYTES];

/* An empty buffer makes libuv leave the socket until the next poll. */
static void socket_offer_room(uv_handle_t *handle, size_t hint, uv_buf_t *room) {
    conn *c = conn_of(handle);
    if (UNLIKELY(c == filled_buffer || (c->pauses && !c->deaf))) {
        *room = uv_buf_init(NULL, 0);
    } else if (UNLIKELY(long_turn == turn_time)) {
        bool had_read = c->active_at == (uint32_t)turn_time;
        *room = uv_buf_init(shared_buffer, had_read ? 0 : RATIONED_READ_BYTES);
    } else if (LIKELY(!(room->base = conn_input_room(c, &room->len)))) {
        *room = uv_buf_init(shared_buffer, sizeof shared_buffer);
    }
    filled_buffer = NULL;
}

/* The futures that a read completes are in the cache now, and would not be after the whole poll. */
static void socket_deliver(conn *c, ferry_str bytes) {
    uint32_t turnover = future_turnover;
    if (UNLIKELY(conn_tunnel(c)))
        tunnel_received(c, bytes);
    else
        conn_received(c, bytes);
    if (UNLIKELY(future_turnover != turnover)) turn_run_listeners_early();
    reclaim_within_turn();
}

static void socket_read(uv_stream_t *handle, ssize_t length, const uv_buf_t *room) {
    conn *c = conn_of(handle);
    loop_wake();
    if (LIKELY(length > 0)) {
        if ((size_t)length == room->len) filled_buffer = c;
        socket_deliver(
            c, (ferry_str){room->base == shared_buffer ? room->base : NULL, (size_t)length});
        if (length > RATIONED_READ_BYTES && turn_roughly_now() > turn_time + LONG_TURN_MS)
            long_turn = turn_time;
    } else if (length == UV_EOF && room->base) {
        c->reading = false;
        if (conn_tunnel(c))
            tunnel_received_end(c);
        else
            conn_received_end(c);
    } else if (length == UV_EOF) {
        /* libuv infers this one from a hang-up and a short read. Only reading 0 proves the end. */
        c->reading = false;
        conn_touch(c);
    } else if (length && length != UV_ENOBUFS) {
        conn_abort(c);
    }
}

static ssize_t socket_send(conn *c, ferry_str bytes) {
    ssize_t sent = TEMP_FAILURE_RETRY(send(socket_fd(c), bytes.ptr, bytes.len, MSG_NOSIGNAL));
    return sent < 0 && shortage_passes(errno) ? 0 : sent;
}

static void socket_watch_writable(conn *c, bool wanted) {
    if (wanted == (stream_of(c)->data != NULL)) return;
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = c};
    if (epoll_ctl(writers, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket_fd(c), &event))
        conn_abort(c);
    else
        stream_of(c)->data = wanted ? c : NULL;
}

static void socket_watch(conn *c) {
    if (!c->reading)
        uv_read_stop(stream_of(c));
    else
        uv_read_start(stream_of(c), socket_offer_room, socket_read);
    socket_watch_writable(c, c->blocked);
}

static void writers_ready(uv_poll_t *poll, int status, int events) {
    struct epoll_event ready[WRITERS_PER_TURN];
    loop_wake();
    for (int i = epoll_wait(writers, ready, WRITERS_PER_TURN, 0); i-- > 0;) {
        socket_watch_writable(ready[i].data.ptr, false);
        conn_unblocked(ready[i].data.ptr);
    }
}

static void socket_shutdown(conn *c) {
    shutdown(socket_fd(c), SHUT_WR);
}

static uint32_t socket_unsent(conn *c) {
    int unsent = 0;
    ioctl(socket_fd(c), SIOCOUTQ, &unsent);
    return (uint32_t)unsent;
}

static void socket_closed(uv_handle_t *handle) {
    conn_unpin(conn_of(handle));
}

static void socket_close(conn *c, bool reset) {
    /* A reset keeps the peer from taking a stream that was cut short for a whole one. */
    if (reset)
        setsockopt(socket_fd(c), SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    socket_watch_writable(c, false);
    conn_pin(c);
    uv_close((uv_handle_t *)stream_of(c), socket_closed);
}

static void socket_free(conn *c) {
    free(c);
}

conn *socket_reserve(const transport *meanwhile, const endpoint *e, const peer *from) {
    socket_conn *s = malloc(sizeof *s);
    if (!s) return NULL;
    conn_init(&s->conn, meanwhile, e, from);
    return &s->conn;
}

int socket_attach(conn *c, int fd) {
    static const transport sockets = {socket_send,   socket_watch, socket_shutdown,
                                      socket_unsent, socket_close, socket_free};
    uv_tcp_t *tcp = &((socket_conn *)c)->stream;
    c->transport = &sockets;
    uv_tcp_init(loop_uv(), tcp);
    tcp->data = NULL;
    if (uv_tcp_open(tcp, fd) == 0) return 0;
    close(fd);
    return FERRY_EIO;
}

int socket_import(conn *c, int fd, problem *why) {
    if (conn_tunnel(c) && (fd = tunnel_unpack(c, fd, why)) < 0) return FERRY_EIO;
    return socket_attach(c, fd) ? problem_set(why, "the loop cannot take its socket") : 0;
}

static void spares_take(void) {
    for (size_t i = 0; i < SPARES; i++)
        if (spares[i] < 0) spares[i] = fcntl(writers, F_DUPFD_CLOEXEC, 0);
}

int socket_export(const conn *c) {
    if (!conn_tunnel(c)) return socket_fd(c);
    int parcel = tunnel_pack(c, socket_fd(c));
    if (parcel >= 0 || errno != EMFILE) return parcel;
    for (size_t i = 0; i < SPARES; i++) fd_close(&spares[i]);
    return tunnel_pack(c, socket_fd(c));
}

void socket_exported(const conn *c, int fd) {
    if (!conn_tunnel(c)) return;
    fd_close(&fd);
    spares_take();
}

bool socket_take(int fd, const arrival *a) {
    const endpoint *e = endpoint_at(a->listener);
    conn *c = e ? socket_reserve(&no_transport, e, &a->peer) : NULL;
    if (!c) {
        close(fd);
        return false;
    }
    problem why;
    why.text[0] = 0;
    if (a->is_parcel) tunnel_add(c);
    if (socket_import(c, fd, &why)) {
        log_limited(FERRY_WARN, "dropping the connection %s: %s", conn_describe(c), why.text);
        conn_discard(c);
        return false;
    }
    if (e->limits->proxy_protocol && !a->is_parcel) /* a TLS worker reads the header itself */
        conn_open_gated(c, PROXY_HEADER_HANDLER);
    else
        conn_open(c);
    return true;
}

int socket_start(problem *p) {
    writers = epoll_create1(EPOLL_CLOEXEC);
    if (writers < 0) return problem_errno(p, "cannot make an epoll set");
    for (size_t i = 0; i < SPARES; i++) spares[i] = -1;
    if (self.role == FERRY_IO_WORKER) spares_take();
    MUST(uv_poll_init(loop_uv(), &writers_poll, writers) == 0);
    return uv_poll_start(&writers_poll, UV_READABLE, writers_ready);
}
