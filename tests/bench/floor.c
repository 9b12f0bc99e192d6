/* The floor: a bare libuv server that parses nothing. It counts a request's bytes and sends the
 * script's reply, so its cost is that of the kernel and the loop alone, and with TLS OpenSSL's.
 *
 *     floor ADDRESS SCRIPT each|churn|broadcast PROCESSES TICKETS [CERTIFICATE KEY]
 */
#include "tests/bench/address.h"
#include "tests/bench/script.h"

#include <err.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>
#include <uv.h>

union socket {
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
};

struct peer {
    union socket socket;
    SSL *tls;
    const struct exchange *exchange;
    size_t received;
    LIST_ENTRY(peer) link;
};

static struct script script;
static char input[256 * 1024];
static SSL_CTX *tls;
static bool broadcasts;
static LIST_HEAD(, peer) peers;

static void require(int status) {
    if (status < 0) errx(1, "%s", uv_strerror(status));
}

static void write_free(uv_write_t *write, int status) {
    (void)status; /* the next read reports a broken connection */
    free(write);
}

/* It may wait, since the load always reads. */
static void peer_send_encrypted(struct peer *peer, struct bytes reply) {
    while (SSL_get_error(peer->tls, SSL_write(peer->tls, reply.data, (int)reply.size)) ==
           SSL_ERROR_WANT_WRITE)
        poll(&(struct pollfd){.fd = SSL_get_fd(peer->tls), .events = POLLOUT}, 1, -1);
}

static void peer_send(struct peer *peer, struct bytes reply) {
    if (peer->tls) {
        peer_send_encrypted(peer, reply);
        return;
    }
    uv_stream_t *stream = &peer->socket.stream;
    uv_buf_t rest = {.base = reply.data, .len = reply.size};
    int sent = uv_try_write(stream, &rest, 1);
    if (sent > 0) rest = (uv_buf_t){.base = rest.base + sent, .len = rest.len - (size_t)sent};
    if (!rest.len) return;
    uv_write_t *write = malloc(sizeof *write);
    if (!write) err(1, "malloc");
    if (uv_write(write, stream, &rest, 1, write_free)) free(write);
}

static void peer_free(uv_handle_t *handle) {
    SSL_free(((struct peer *)handle)->tls);
    free(handle);
}

/* Given no room, libuv only reports that the socket is readable, and OpenSSL can read it. */
static void buffer_lend(uv_handle_t *handle, size_t hint, uv_buf_t *buffer) {
    (void)handle, (void)hint;
    *buffer = uv_buf_init(input, tls ? 0 : sizeof input);
}

static ssize_t peer_decrypt(struct peer *peer) {
    ssize_t total = 0;
    do {
        int size = SSL_read(peer->tls, input, sizeof input);
        if (size <= 0)
            return SSL_get_error(peer->tls, size) == SSL_ERROR_WANT_READ ? total : UV_EOF;
        total += size;
    } while (SSL_has_pending(peer->tls));
    return total;
}

static void peer_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    struct peer *peer = (struct peer *)stream, *other;
    if (size == UV_ENOBUFS) size = peer_decrypt(peer);
    if (size < 0) {
        ERR_clear_error();
        LIST_REMOVE(peer, link);
        uv_close((uv_handle_t *)stream, peer_free);
        return;
    }
    peer->received += (size_t)size;
    if (peer->received < peer->exchange->request.size) return;
    if (broadcasts && peer->exchange == &script.batch) {
        LIST_FOREACH(other, &peers, link) peer_send(other, script.batch.reply);
    } else {
        peer_send(peer, peer->exchange->reply);
    }
    peer->exchange = &script.batch;
    peer->received = 0;
}

static void peer_accept(uv_stream_t *listener, int status) {
    require(status);
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer) err(1, "calloc");
    peer->exchange = &script.greeting;
    LIST_INSERT_HEAD(&peers, peer, link);
    require(listener->type == UV_TCP ? uv_tcp_init(listener->loop, &peer->socket.tcp)
                                     : uv_pipe_init(listener->loop, &peer->socket.pipe, 0));
    require(uv_accept(listener, &peer->socket.stream));
    require(uv_read_start(&peer->socket.stream, buffer_lend, peer_read));
    if (!tls) return;
    uv_os_fd_t fd;
    require(uv_fileno((uv_handle_t *)&peer->socket, &fd));
    if (!(peer->tls = SSL_new(tls)) || !SSL_set_fd(peer->tls, fd)) errx(1, "cannot start TLS");
    SSL_set_accept_state(peer->tls);
}

static void tls_start(const char *certificate, const char *key, size_t tickets) {
    tls = SSL_CTX_new(TLS_server_method());
    if (!tls || !SSL_CTX_use_certificate_chain_file(tls, certificate) ||
        !SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM))
        errx(1, "cannot set up TLS");
    SSL_CTX_set_num_tickets(tls, tickets);
    SSL_CTX_set_read_ahead(tls, 1);
    SSL_CTX_set_default_read_buffer_len(tls, (size_t)64 * 1024);
}

/* Each process has a TCP socket of its own, and the kernel shares the connections out. */
static int socket_listen(const struct address *address) {
    int on = 1, fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    bool tcp = address->any.sa_family == AF_INET;
    if (fd < 0 || (tcp && setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on)) ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, &address->any, address->size) || listen(fd, SOMAXCONN))
        err(1, "cannot listen");
    return fd;
}

static void listener_start(union socket *listener, int fd, sa_family_t family) {
    if (family == AF_INET) {
        require(uv_tcp_init(uv_default_loop(), &listener->tcp));
        require(uv_tcp_open(&listener->tcp, fd));
        require(uv_tcp_nodelay(&listener->tcp, 1)); /* accepted sockets inherit it */
    } else {
        require(uv_pipe_init(uv_default_loop(), &listener->pipe, 0));
        require(uv_pipe_open(&listener->pipe, fd));
    }
    require(uv_listen(&listener->stream, SOMAXCONN, peer_accept));
}

int main(int argc, char **argv) {
    if (argc != 6 && argc != 8)
        errx(2, "usage: ADDRESS SCRIPT each|churn|broadcast PROCESSES TICKETS [CERTIFICATE KEY]");
    signal(SIGPIPE, SIG_IGN);
    script = script_load(argv[2]);
    broadcasts = !strcmp(argv[3], "broadcast");
    if (argc == 8) tls_start(argv[6], argv[7], strtoul(argv[5], NULL, 10));

    struct address address = address_parse(argv[1]);
    int fd = socket_listen(&address);
    for (long more = strtol(argv[4], NULL, 10) - 1; more > 0; more--) {
        int next = socket_listen(&address);
        pid_t child = fork();
        if (child < 0) err(1, "fork");
        if (child) break;
        fd = next;
    }
    union socket listener;
    listener_start(&listener, fd, address.any.sa_family);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
