/* Sends a request in the clear or over TLS, and compares the reply, byte for byte, with the
 * script's. */
#include "tests/bench/client.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SOURCE_COUNT = 250, SOURCE_USES = 256, READ_SIZE = 256 * 1024 };

/* Sources rotate through 127.0.0.0/24: one address runs out of ports within a second of churn. */
static void socket_prepare_tcp(int fd) {
    static uint32_t opened;
    struct sockaddr_in source = {
        .sin_family = AF_INET,
        .sin_addr = {htonl(INADDR_LOOPBACK + opened++ / SOURCE_USES % SOURCE_COUNT)}};
    int on = 1;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&source, sizeof source))
        err(1, "bind");
}

static int socket_connect(const struct address *target) {
    int fd = socket(target->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) err(1, "socket");
    if (target->any.sa_family == AF_INET) socket_prepare_tcp(fd);
    if (connect(fd, &target->any, target->size) && errno != EINPROGRESS) err(1, "connect");
    return fd;
}

void client_open(struct client *client, int epoll, const struct address *target, SSL_CTX *tls) {
    *client = (struct client){.fd = socket_connect(target), .session = client->session};
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = client};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, client->fd, &event)) err(1, "epoll_ctl");
    if (!tls) return;
    client->tls = SSL_new(tls);
    if (!client->tls || !SSL_set_fd(client->tls, client->fd) ||
        (client->session && !SSL_set_session(client->tls, client->session)))
        errx(1, "cannot start TLS");
    SSL_set_connect_state(client->tls);
}

void client_keep_session(struct client *client) {
    if (client->session && !SSL_session_reused(client->tls))
        errx(1, "the server did not resume a session");
    SSL_SESSION_free(client->session);
    client->session = SSL_get1_session(client->tls);
}

void client_close(struct client *client) {
    if (client->tls) SSL_shutdown(client->tls);
    SSL_free(client->tls);
    close(client->fd);
}

/* The bytes that a read or write moved; 0 if it would have blocked. */
static size_t client_moved(const struct client *client, ssize_t result) {
    if (result > 0) return (size_t)result;
    if (client->tls) {
        int cause = SSL_get_error(client->tls, (int)result);
        if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE) return 0;
        ERR_print_errors_fp(stderr);
        errx(1, "the TLS connection ended");
    }
    if (result == 0) errx(1, "the server closed a connection");
    if (errno != EAGAIN) err(1, "the connection failed");
    return 0;
}

static void client_send(struct client *client) {
    struct bytes request = client->exchange->request;
    if (client->sent == request.size) return;
    const char *rest = request.data + client->sent;
    size_t size = request.size - client->sent;
    client->sent += client_moved(client, client->tls ? SSL_write(client->tls, rest, (int)size)
                                                     : send(client->fd, rest, size, 0));
}

static void client_check(const struct client *client, const char *data, size_t size) {
    const struct exchange *exchange = client->exchange;
    if (!exchange || size > exchange->reply.size - client->received)
        errx(1, "more bytes than the reply has: %.*s", size < 80 ? (int)size : 80, data);
    const char *reply = exchange->reply.data + client->received;
    const char *mask = exchange->mask.data + client->received;
    unsigned char difference = 0;
    for (size_t i = 0; i < size; i++) difference |= (unsigned char)((data[i] ^ reply[i]) & mask[i]);
    if (difference) errx(1, "wrong reply: %.*s", size < 80 ? (int)size : 80, data);
}

static bool client_receive(struct client *client) {
    static char buffer[READ_SIZE];
    for (;;) {
        size_t size = client_moved(client, client->tls ? SSL_read(client->tls, buffer, READ_SIZE)
                                                       : recv(client->fd, buffer, READ_SIZE, 0));
        if (!size) return false;
        client_check(client, buffer, size);
        client->received += size;
        if (client->received == client->exchange->reply.size) return true;
        if (!client->tls && size < READ_SIZE) return false;
    }
}

void client_expect(struct client *client, const struct exchange *exchange) {
    client->exchange = exchange;
    client->sent = exchange->request.size;
    client->received = 0;
}

void client_ask(struct client *client, const struct exchange *exchange) {
    client_expect(client, exchange);
    client->sent = 0;
    client_send(client);
}

bool client_advance(struct client *client, uint32_t events) {
    if (client->exchange) client_send(client);
    if (events == EPOLLOUT || !client_receive(client)) return false;
    client->exchange = NULL;
    return true;
}
