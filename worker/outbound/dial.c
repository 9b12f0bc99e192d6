/* Resolves, connects, and for TLS waits for the handshake, all within one deadline. An address that
 * is slow to answer keeps trying while the next one starts, and the first to connect wins. */
#include "worker/outbound/dial.h"

#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "shared/net/keepalive.h"
#include "worker/connection/socket.h"
#include "worker/connection/tunnel.h"
#include "worker/loop/loop.h"
#include "worker/loop/turn.h"
#include "worker/outbound/addresses.h"
#include "worker/outbound/poller.h"
#include "worker/outbound/secure.h"
#include "worker/pipeline/pipeline.h"
#include "worker/task/future.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEAD_START_MS = 250, FULL_BACKLOG_RETRY_MS = 10 };

typedef enum dial_stage { DIAL_RESOLVING, DIAL_CONNECTING, DIAL_SECURING } dial_stage;

typedef struct dial dial;

typedef struct attempt {
    poller poller; /* its `fd` is -1 unless it is under way */
    dial *dial;
    int error;
} attempt;

/* It outlives its dial if that gives up while a thread is in the resolver. */
typedef struct lookup {
    uv_getaddrinfo_t request;
    dial *dial;
} lookup;

struct dial {
    conn *conn;
    future *future; /* NULL once it has been ended from outside */
    int abandoned;  /* with this code */
    dial_stage stage;
    bool tls;
    char *url, *host, port[8];
    lookup *lookup;
    addresses addresses;
    attempt attempts[MOST_ADDRESSES];
    unsigned started;
    timer next, deadline;
};

static unsigned lookups;

static void attempt_end(attempt *a) {
    poller_stop(&a->poller);
    fd_close(&a->poller.fd);
}

/* Returns the connection. */
static conn *dial_end(dial *d, int code, const char *cause) {
    conn *c = d->conn;
    if (d->future) future_deliver(d->future, code, text_from(cause));
    if (d->lookup) {
        d->lookup->dial = NULL;
        uv_cancel((uv_req_t *)&d->lookup->request);
    }
    for (unsigned i = 0; i < d->started; i++) attempt_end(&d->attempts[i]);
    timer_stop(&d->next);
    timer_stop(&d->deadline);
    c->extras->dial = NULL;
    conn_unpin(c);
    free(d->url);
    free(d->host);
    free(d);
    return c;
}

static void dial_fail(dial *d, int code, const char *step, const char *why) {
    problem p = {""};
    problem_set(&p, "cannot connect to %s: %s%s", d->url, step, why);
    if (code != FERRY_ECANCELLED) {
        log_limited(FERRY_WARN, "%s", p.text);
        self_count(connects_failed);
    }
    conn *c = dial_end(d, code, p.text);
    conn_abort(c);
    ferry_fire_error(c->head, code, p.text);
}

/* Names each address that has been tried, unless the URL does. */
static void dial_fail_attempts(dial *d, int code) {
    char why[MOST_ADDRESSES * 100] = "";
    size_t used = 0;
    for (unsigned i = 0; i < d->started; i++) {
        peer to = peer_from(&d->addresses.each[i].at);
        bool named = to.family != AF_UNIX && strcmp(peer_address(&to), d->host) != 0;
        int error = d->attempts[i].error;
        used += (size_t)snprintf(why + used, sizeof why - used, "%s%s%s%.48s", i ? "; " : "",
                                 named ? peer_address(&to) : "", named ? ": " : "",
                                 error ? strerror(error) : "no answer in time");
    }
    dial_fail(d, code, "", d->started ? why : "no answer in time");
}

static void dial_expire(timer *t) {
    dial *d = CONTAINER_OF(t, dial, deadline);
    int code = d->abandoned < 0 ? d->abandoned : FERRY_ETIMEOUT;
    if (code != FERRY_ETIMEOUT)
        dial_fail(d, code, "", problem_describe(code));
    else if (d->stage == DIAL_CONNECTING)
        dial_fail_attempts(d, code);
    else
        dial_fail(d, code, d->stage == DIAL_RESOLVING ? "resolving the name" : "the TLS handshake",
                  " did not end in time");
}

/* This runs inside the module's own call, which must not meet its `error` hook. */
static void dial_abandon(void *arg, int code) {
    dial *d = arg;
    d->future = NULL;
    d->abandoned = code < 0 ? code : FERRY_ECANCELLED;
    timer_start(&d->deadline, 0);
}

static int attempt_take_socket(attempt *a) {
    int fd = a->poller.fd;
    poller_stop(&a->poller);
    a->poller.fd = -1;
    return fd;
}

static void dial_succeed(dial *d, int fd) {
    conn *c = dial_end(d, 0, "");
    self_count(connects);
    c->reading = false;
    conn_unblocked(c);
    if (c->output_half == HALF_ENDED) c->output_half = HALF_ENDING; /* the peer has yet to hear */
    if (socket_attach(c, fd)) conn_abort(c);
}

static void attempt_secured(poller *p, int events) {
    attempt *a = CONTAINER_OF(p, attempt, poller);
    dial *d = a->dial;
    if (d->abandoned || turn_time >= d->deadline.deadline) return;
    problem why = {""};
    int fd = tunnel_unpack(d->conn, attempt_take_socket(a), &why);
    if (fd < 0)
        dial_fail(d, FERRY_EIO, "the TLS handshake failed: ", why.text);
    else
        dial_succeed(d, fd);
}

static void attempt_win(attempt *a) {
    dial *d = a->dial;
    int fd = attempt_take_socket(a);
    d->conn->peer = peer_from(&d->addresses.each[a - d->attempts].at);
    if (d->conn->peer.family != AF_UNIX) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        keepalive_set(fd, d->conn->endpoint->limits->peer_timeout);
    }
    if (!d->tls) {
        dial_succeed(d, fd);
        return;
    }
    d->stage = DIAL_SECURING;
    timer_stop(&d->next);
    for (unsigned i = 0; i < d->started; i++) attempt_end(&d->attempts[i]);
    a->poller = (poller){attempt_secured, secure_begin(fd, d->host, d->deadline.deadline), 0, 0};
    if (a->poller.fd < 0 || poller_watch(&a->poller, FERRY_READABLE))
        dial_fail(d, FERRY_EIO, "the TLS handshake cannot start: ", strerror(errno));
}

static void attempt_lose(attempt *a, int error) {
    a->error = error;
    attempt_end(a);
    timer_start(&a->dial->next, 0);
}

static void attempt_answered(poller *p, int events) {
    attempt *a = CONTAINER_OF(p, attempt, poller);
    int error = 0;
    if (a->dial->abandoned) return;
    if (getsockopt(p->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error})) error = errno;
    if (error)
        attempt_lose(a, error);
    else
        attempt_win(a);
}

static void attempt_start(dial *d) {
    const address *to = &d->addresses.each[d->started];
    attempt *a = &d->attempts[d->started++];
    int fd = socket(to->at.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *a = (attempt){.poller = {.ready = attempt_answered, .fd = fd}, .dial = d};
    timer_start(&d->next, turn_time + HEAD_START_MS);
    if (fd >= 0 && !connect(fd, (const struct sockaddr *)&to->at, to->length)) {
        attempt_win(a);
    } else if (errno == EAGAIN && to->at.ss_family == AF_UNIX) {
        attempt_end(a); /* its backlog is full, and there is no way to wait for room */
        d->started--;
        timer_start(&d->next, turn_time + FULL_BACKLOG_RETRY_MS);
    } else if (errno != EINPROGRESS || poller_watch(&a->poller, FERRY_WRITABLE)) {
        attempt_lose(a, errno);
    }
}

static void dial_try_next(dial *d) {
    bool hopeless = true;
    for (unsigned i = 0; i < d->started; i++) hopeless &= d->attempts[i].error != 0;
    if (d->started < d->addresses.count)
        attempt_start(d);
    else if (hopeless)
        dial_fail_attempts(d, FERRY_EIO);
}

static void lookup_done(uv_getaddrinfo_t *request, int status, struct addrinfo *found) {
    dial *d = ((lookup *)request)->dial;
    loop_wake();
    lookups--;
    free(request);
    if (d) d->lookup = NULL;
    if (d && status) {
        dial_fail(d, FERRY_EIO, "the name cannot be resolved: ", uv_strerror(status));
    } else if (d) {
        addresses_from_resolver(&d->addresses, found);
        d->stage = DIAL_CONNECTING;
        timer_start(&d->next, 0);
    }
    uv_freeaddrinfo(found);
}

static void lookup_start(dial *d) {
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    d->lookup = must_alloc(sizeof *d->lookup);
    d->lookup->dial = d;
    lookups++;
    uv_getaddrinfo_t *request = &d->lookup->request;
    int status = uv_getaddrinfo(loop_uv(), request, lookup_done, d->host, d->port, &hints);
    if (status) lookup_done(request, status, NULL);
}

static void dial_step(timer *t) {
    dial *d = CONTAINER_OF(t, dial, next);
    if (d->abandoned) return;
    if (d->stage == DIAL_RESOLVING)
        lookup_start(d);
    else
        dial_try_next(d);
}

/* With nothing left to deliver, a closing connection has no use for a socket. */
static void unconnected_shutdown(conn *c) {
    if (c->phase == CONN_LINGERING) conn_abort(c);
}

static void unconnected_close(conn *c, bool reset) {
    if (c->extras->dial) dial_end(c->extras->dial, FERRY_ECLOSED, "it was closed while connecting");
}

conn *dial_start(const endpoint *e, const url_parts *u, const char *url) {
    static transport unconnected;
    unconnected = no_transport;
    unconnected.shutdown = unconnected_shutdown;
    unconnected.close = unconnected_close;
    conn *c = socket_reserve(&unconnected, e, &(peer){0});
    if (!c) return NULL;
    c->blocked = true;
    conn_pin(c);

    dial *d = conn_extras(c)->dial = must_alloc(sizeof *d);
    d->conn = c;
    d->tls = u->tls;
    d->url = must_format("%s", url);
    d->host = must_format("%s", u->path ? "localhost" : u->host);
    snprintf(d->port, sizeof d->port, "%hu", (uint16_t)(u->path ? 0 : strtoul(u->port, NULL, 10)));
    addresses_from_url(&d->addresses, u);
    d->stage = d->addresses.count ? DIAL_CONNECTING : DIAL_RESOLVING;
    d->future = future_new();
    d->future->heard = true; /* a failure is logged here */
    future_on_abandon(d->future, dial_abandon, d);
    d->next.fire = dial_step;
    d->deadline.fire = dial_expire;
    timer_start(&d->next, 0);
    timer_start(&d->deadline, turn_after(self.config->connect_timeout));
    return c;
}

ferry_future dial_future(const conn *c) {
    const dial *d = c->extras->dial;
    if (d && d->future) return d->future->id;
    return future_done(d ? d->abandoned : 0, NULL);
}

bool dial_has_lookups(void) {
    return lookups;
}
