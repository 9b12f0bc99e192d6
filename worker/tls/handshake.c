/* The server's side of a handshake, and the PROXY header that may come before it, within one
 * deadline. */
#include "worker/tls/handshake.h"

#include "shared/codec/proxy_header.h"
#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "shared/tls/plaintext.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"
#include "worker/tls/details.h"
#include "worker/tls/handoff.h"

#include <errno.h>
#include <stdlib.h>

enum { HEADER_READ_BYTES = 512 };

typedef struct handshake {
    list link;
    list turn; /* in a queue, while its socket is ready */
    bool begun;
    relay *relay;
    SSL *ssl; /* the relay's, as is the socket */
    int socket;
    bool awaits_header;
    buffer header;
    site *site;
    arrival arrival;
    timer deadline;
} handshake;

static list handshakes = LIST_INIT(handshakes);

/* Handshakes are slow, so they share a budget each turn and the relays go on between them. Those
 * that have begun go first, or a crowd could bring every one of them to its deadline half done. */
static list continuing = LIST_INIT(continuing), beginning = LIST_INIT(beginning);

static void handshake_free(handshake *h) {
    timer_stop(&h->deadline);
    list_remove(&h->link);
    list_remove(&h->turn);
    site_release(h->site);
    buffer_free(&h->header);
    free(h);
}

static void handshake_drop(handshake *h) {
    libssl.ERR_clear_error();
    relay_dismiss(h->relay);
    handshake_free(h);
}

static void handshake_fail(handshake *h, const char *why) {
    log_limited(FERRY_INFO, "the TLS handshake with %s failed: %s", peer_address(&h->arrival.peer),
                why);
    self_count(tls_handshakes_failed);
    if (h->awaits_header) self_count(proxy_headers_refused);
    handshake_drop(h);
}

static void handshake_expire(timer *t) {
    handshake_fail(CONTAINER_OF(t, handshake, deadline), "it took longer than handshake_timeout");
}

/* Returns why not, or NULL. */
static const char *plaintext_open(SSL *ssl, int pair[2], uint32_t *details_length) {
    buffer details = {0};
    const char *why = NULL;
    if (details_write(ssl, &details) || buffer_length(&details) > PLAINTEXT_MOST_DETAILS)
        why = "its certificate's names cannot be passed on";
    else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) ||
             send(pair[0], details.data, buffer_length(&details), 0) < 0)
        why = strerror(errno);
    *details_length = (uint32_t)buffer_length(&details);
    buffer_free(&details);
    return why;
}

static void handshake_succeed(handshake *h) {
    int pair[2] = {-1, -1};
    const char *why = plaintext_open(h->ssl, pair, &h->arrival.tls_details);
    if (why) {
        fd_close(&pair[0]);
        fd_close(&pair[1]);
        handshake_fail(h, why);
        return;
    }
    self_count(tls_handshakes);
    if (libssl.SSL_session_reused(h->ssl)) self_count(tls_resumptions);
    handoff_add(pair[1], &h->arrival);
    relay_join(h->relay, pair[0], site_limits(h->site)->close_timeout);
    handshake_free(h);
}

/* It looks before it reads, since what follows the header is OpenSSL's. */
static void handshake_read_header(handshake *h) {
    char *room = buffer_reserve(&h->header, HEADER_READ_BYTES);
    ssize_t seen = room ? recv(h->socket, room, HEADER_READ_BYTES, MSG_PEEK) : 0;
    if (seen <= 0) {
        if (!seen || errno != EAGAIN) handshake_drop(h);
        return;
    }
    size_t before = buffer_length(&h->header);
    buffer_commit(&h->header, (size_t)seen);
    ptrdiff_t length = proxy_header_read(buffer_bytes(&h->header), &h->arrival.peer);
    if (length < 0)
        handshake_fail(h, PROXY_HEADER_REFUSAL);
    else if (recv(h->socket, room, length ? (size_t)length - before : (size_t)seen, 0) < 0)
        handshake_drop(h);
    else
        h->awaits_header = !length;
}

static void handshake_negotiate(handshake *h) {
    int result = libssl.SSL_do_handshake(h->ssl);
    int error = libssl.SSL_get_error(h->ssl, result);
    if (result == 1)
        handshake_succeed(h);
    else if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        relay_wait(h->relay, error == SSL_ERROR_WANT_READ ? UV_READABLE : UV_WRITABLE);
    else if (libssl.BIO_number_read(libssl.SSL_get_rbio(h->ssl)))
        handshake_fail(h, libssl_reason(h->ssl));
    else
        handshake_drop(h); /* a health check, which connects and leaves */
}

/* Most get their turn before the next poll, and only the rest have their socket unwatched. */
static void handshake_ready(void *owner) {
    handshake *h = owner;
    if (list_empty(&h->turn))
        list_append(h->begun ? &continuing : &beginning, &h->turn);
    else
        relay_wait(h->relay, 0);
}

bool handshake_has_work(void) {
    return !list_empty(&continuing) || !list_empty(&beginning);
}

void handshake_run(void) {
    while (handshake_has_work()) {
        list *next = list_shift(list_empty(&continuing) ? &beginning : &continuing);
        handshake *h = CONTAINER_OF(next, handshake, turn);
        if (h->awaits_header) {
            relay_wait(h->relay, UV_READABLE);
            handshake_read_header(h);
        } else {
            h->begun = true;
            handshake_negotiate(h);
        }
        if (turn_spent()) return;
    }
}

/* OpenSSL takes its buffers only when it is first run, so a silent client costs little. */
bool handshake_start(int socket, site *s, const arrival *a) {
    handshake *h = must_alloc(sizeof *h);
    h->ssl = site_accept(s);
    if (!(h->relay = relay_new(socket, h->ssl, handshake_ready, h))) {
        free(h);
        return false;
    }
    h->site = site_hold(s);
    h->socket = socket;
    h->awaits_header = site_limits(s)->proxy_protocol;
    h->arrival = *a;
    h->deadline.fire = handshake_expire;
    timer_start(&h->deadline, turn_time + site_limits(s)->handshake_timeout);
    list_init(&h->turn);
    list_append(&handshakes, &h->link);
    relay_wait(h->relay, UV_READABLE);
    return true;
}

void handshake_drop_all(void) {
    LIST_EACH(handshake, h, &handshakes, link) handshake_drop(h);
}
