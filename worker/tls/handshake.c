/* Either side of a handshake, and the PROXY header that may come before it, within one deadline. */
#include "worker/tls/handshake.h"

#include "shared/base/text.h"
#include "shared/codec/proxy_header.h"
#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "shared/net/shortage.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"
#include "worker/outbound/poller.h"
#include "worker/tls/capture.h"
#include "worker/tls/details.h"
#include "worker/tls/parcel.h"
#include "worker/tls/trust.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { HEADER_READ_BYTES = 512, DISMISSAL_MS = 1000 };
enum { MOST_PARCELS = 256, PACKET_CHARGE = 768 }; /* about what Linux counts for a small packet */

/* Polling would not do: a socket looks writable while too many descriptors are in flight. */
enum { RETRY_MS = 10 };

typedef enum handshake_stage {
    HANDSHAKE_HEADER,
    HANDSHAKE_NEGOTIATING,
    HANDSHAKE_DISMISSED, /* closing with input unread would send a reset, and destroy the alert */
} handshake_stage;

typedef struct handshake {
    list link;
    list turn; /* in one of the queues, or none */
    handshake_stage stage;
    bool begun;
    poller socket;
    int parcel;
    timer deadline;
    SSL *ssl;
    capture capture;
    buffer header, details;
    site *site; /* NULL on the client's side */
    arrival arrival;
} handshake;

static channel *master;
static int inbox;
static list handshakes = LIST_INIT(handshakes);
static timer retry;

/* Handshakes are slow, so they share a budget each turn. Those that have begun go first, or a crowd
 * could bring every one of them to its deadline half done. */
static list continuing = LIST_INIT(continuing), beginning = LIST_INIT(beginning);
static list finished = LIST_INIT(finished);

static void handshake_free(handshake *h) {
    timer_stop(&h->deadline);
    list_remove(&h->link);
    list_remove(&h->turn);
    libssl.SSL_free(h->ssl);
    libssl.ERR_clear_error();
    tls_record_wipe(&h->capture.records);
    poller_stop(&h->socket);
    fd_close(&h->socket.fd);
    fd_close(&h->parcel);
    site_release(h->site);
    buffer_free(&h->header);
    buffer_free(&h->details);
    free(h);
    self.seat->connections--;
}

static void handshake_report(handshake *h, const char *why) {
    if (!h->site) {
        packet_send(h->parcel, text_from(why), NULL, 0);
        return;
    }
    log_limited(FERRY_INFO, "the TLS handshake with %s failed: %s", peer_address(&h->arrival.peer),
                why);
    self_count(tls_handshakes_failed);
    if (h->stage == HANDSHAKE_HEADER) self_count(proxy_headers_refused);
}

static void handshake_wait(handshake *h, int events) {
    if (events == h->socket.events || !poller_watch(&h->socket, events)) return;
    if (h->stage != HANDSHAKE_DISMISSED) handshake_report(h, strerror(errno));
    handshake_free(h);
}

static void handshake_fail(handshake *h, const char *why) {
    handshake_report(h, why);
    libssl.ERR_clear_error();
    h->stage = HANDSHAKE_DISMISSED;
    shutdown(h->socket.fd, SHUT_WR);
    timer_start(&h->deadline, turn_time + DISMISSAL_MS);
    handshake_wait(h, FERRY_READABLE);
}

static void handshake_expire(timer *t) {
    handshake *h = CONTAINER_OF(t, handshake, deadline);
    if (h->stage == HANDSHAKE_DISMISSED)
        handshake_free(h);
    else
        handshake_fail(h, h->site ? "it took longer than handshake_timeout"
                                  : "it took longer than connect_timeout");
}

static void handshake_succeed(handshake *h) {
    if (!capture_finish(&h->capture, h->ssl)) {
        handshake_fail(h, "its keys cannot be passed on");
        return;
    }
    if (details_write(h->ssl, &h->details) || buffer_length(&h->details) > PARCEL_MOST_DETAILS) {
        handshake_fail(h, "its certificate's names cannot be passed on");
        return;
    }
    if (h->site) self_count(tls_handshakes);
    if (libssl.SSL_session_reused(h->ssl)) self_count(tls_resumptions);
    libssl.SSL_free(h->ssl);
    h->ssl = NULL;
    poller_stop(&h->socket);
    timer_stop(&h->deadline);
    if (h->site) {
        list_append(&finished, &h->turn);
        return;
    }
    if (parcel_fill(h->parcel, h->socket.fd, &h->capture.records, h->details.data))
        handshake_report(h, strerror(errno));
    handshake_free(h);
}

static bool handshake_hand_over(handshake *h) {
    if (h->parcel < 0) h->parcel = parcel_new(h->socket.fd, &h->capture.records, h->details.data);
    if (h->parcel < 0) return false;
    fd_close(&h->socket.fd);
    h->arrival.is_parcel = true;
    return !packet_send(inbox, (ferry_str){(char *)&h->arrival, sizeof h->arrival}, &h->parcel, 1);
}

/* They wait in the inbox, or else here, for as long as no I/O worker has room. */
static void handshake_flush(void) {
    bool sent = false;
    LIST_EACH(handshake, h, &finished, turn) {
        if (timer_running(&retry)) break;
        if (handshake_hand_over(h)) {
            handshake_free(h);
            sent = true;
        } else {
            timer_start(&retry, turn_time + RETRY_MS);
        }
    }
    if (sent) channel_send(master, MESSAGE_PARCELS, NULL, NULL, 0);
}

static void flush_follows(timer *t) {
}

/* Returns how many bytes it read, or 0 if it has none yet or has freed the handshake. */
static size_t handshake_read(handshake *h, char *room, size_t size, int flags) {
    ssize_t length = room ? recv(h->socket.fd, room, size, flags) : 0;
    if (length > 0) return (size_t)length;
    if (length && shortage_passes(errno))
        handshake_wait(h, FERRY_READABLE);
    else
        handshake_free(h);
    return 0;
}

/* It looks before it reads, since what follows the header is OpenSSL's. */
static void handshake_read_header(handshake *h) {
    char *room = buffer_reserve(&h->header, HEADER_READ_BYTES);
    size_t before = buffer_length(&h->header);
    size_t seen = handshake_read(h, room, HEADER_READ_BYTES, MSG_PEEK);
    if (!seen) return;
    buffer_commit(&h->header, seen);
    ptrdiff_t length = proxy_header_read(buffer_bytes(&h->header), &h->arrival.peer);
    if (length > 0) h->stage = HANDSHAKE_NEGOTIATING;
    if (length < 0)
        handshake_fail(h, PROXY_HEADER_REFUSAL);
    else if (recv(h->socket.fd, room, length ? (size_t)length - before : seen, 0) < 0)
        handshake_free(h);
    else
        handshake_wait(h, FERRY_READABLE);
}

static void handshake_negotiate(handshake *h) {
    h->begun = true;
    int result = libssl.SSL_do_handshake(h->ssl);
    int error = libssl.SSL_get_error(h->ssl, result);
    if (result == 1)
        handshake_succeed(h);
    else if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        handshake_wait(h, error == SSL_ERROR_WANT_READ ? FERRY_READABLE : FERRY_WRITABLE);
    else if (!h->site || libssl.BIO_number_read(libssl.SSL_get_rbio(h->ssl)))
        handshake_fail(h, libssl_reason(h->ssl));
    else
        handshake_free(h); /* a health check, which connects and leaves */
}

static void handshake_discard(handshake *h) {
    char bytes[TLS_RECORD_CONTENT];
    if (handshake_read(h, bytes, sizeof bytes, 0)) handshake_wait(h, FERRY_READABLE);
}

/* Most get their turn before the next poll, and only the rest have their socket unwatched. */
static void handshake_ready(poller *p, int events) {
    handshake *h = CONTAINER_OF(p, handshake, socket);
    if (list_empty(&h->turn))
        list_append(h->begun ? &continuing : &beginning, &h->turn);
    else
        handshake_wait(h, 0);
}

static bool handshake_has_work(void) {
    return !list_empty(&continuing) || !list_empty(&beginning);
}

static void handshake_run(void) {
    static void (*const steps[])(handshake *) = {[HANDSHAKE_HEADER] = handshake_read_header,
                                                 [HANDSHAKE_NEGOTIATING] = handshake_negotiate,
                                                 [HANDSHAKE_DISMISSED] = handshake_discard};
    while (handshake_has_work()) {
        list *next = list_shift(list_empty(&continuing) ? &beginning : &continuing);
        handshake *h = CONTAINER_OF(next, handshake, turn);
        steps[h->stage](h);
        if (turn_spent()) return;
    }
}

/* OpenSSL takes its buffers only when it is first run, so a silent client costs little. */
static void handshake_begin(handshake *h, int socket, uint64_t deadline) {
    h->socket = (poller){.ready = handshake_ready, .fd = socket};
    h->deadline.fire = handshake_expire;
    timer_start(&h->deadline, deadline);
    list_init(&h->turn);
    list_append(&handshakes, &h->link);
    self.seat->connections++;
    if (!h->ssl || !libssl.SSL_set_fd(h->ssl, socket)) {
        handshake_fail(h, "OpenSSL could not start a session");
        return;
    }
    capture_start(&h->capture, h->ssl);
    handshake_wait(h, h->site ? FERRY_READABLE : FERRY_WRITABLE);
}

void handshake_accept(int socket, site *s, const arrival *a) {
    handshake *h = must_alloc(sizeof *h);
    *h = (handshake){.parcel = -1, .ssl = site_accept(s), .site = site_hold(s), .arrival = *a};
    h->stage = site_limits(s)->proxy_protocol ? HANDSHAKE_HEADER : HANDSHAKE_NEGOTIATING;
    handshake_begin(h, socket, turn_time + site_limits(s)->handshake_timeout);
}

void handshake_connect(int socket, int parcel, const char *host, uint64_t deadline) {
    handshake *h = must_alloc(sizeof *h);
    *h = (handshake){.stage = HANDSHAKE_NEGOTIATING, .parcel = parcel, .ssl = trust_connect(host)};
    handshake_begin(h, socket, deadline);
}

void handshake_drop_all(void) {
    LIST_EACH(handshake, h, &handshakes, link) {
        if (!h->site) handshake_report(h, "the TLS worker is stopping");
        handshake_free(h);
    }
}

/* A parcel in the inbox is two descriptors in flight, and the kernel holds the whole server to one
 * limit on those. Parcels that wait for room get a quarter of it, or no connection could move. */
static void inbox_narrow(void) {
    int parcels = MIN(getdtablesize() / 4 / 2 / (int)self.config->tls_workers, MOST_PARCELS);
    int bytes = parcels * PACKET_CHARGE / 2; /* the kernel doubles it */
    setsockopt(inbox, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

void handshake_start(channel *to_master, int socket) {
    static turn_source source = {
        .has_work = handshake_has_work, .run = handshake_run, .flush = handshake_flush};
    master = to_master;
    inbox = socket;
    inbox_narrow();
    retry.fire = flush_follows;
    turn_add_source(&source);
}
