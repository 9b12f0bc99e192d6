/* The floor: a bare libuv server that parses nothing. It counts a request's bytes and sends the
 * script's reply, so its cost is that of the kernel and the loop alone.
 *
 *     floor PORT SCRIPT each|churn|broadcast
 */
#include "tests/bench/script.h"

#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <uv.h>

struct peer {
    uv_tcp_t tcp;
    const struct exchange *exchange;
    size_t received;
    LIST_ENTRY(peer) link;
};

static struct script script;
static bool broadcasts;
static LIST_HEAD(, peer) peers;

static void require(int status) {
    if (status < 0) errx(1, "%s", uv_strerror(status));
}

static void write_free(uv_write_t *write, int status) {
    (void)status; /* the next read reports a broken connection */
    free(write);
}

static void peer_send(struct peer *peer, struct bytes reply) {
    uv_stream_t *stream = (uv_stream_t *)&peer->tcp;
    uv_buf_t rest = {.base = reply.data, .len = reply.size};
    int sent = uv_try_write(stream, &rest, 1);
    if (sent > 0) rest = (uv_buf_t){.base = rest.base + sent, .len = rest.len - (size_t)sent};
    if (!rest.len) return;
    uv_write_t *write = malloc(sizeof *write);
    if (!write) err(1, "malloc");
    if (uv_write(write, stream, &rest, 1, write_free)) free(write);
}

static void peer_free(uv_handle_t *handle) {
    free(handle);
}

static void buffer_lend(uv_handle_t *handle, size_t hint, uv_buf_t *buffer) {
    static char shared[256 * 1024];
    (void)handle, (void)hint;
    *buffer = uv_buf_init(shared, sizeof shared);
}

static void peer_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    struct peer *peer = (struct peer *)stream, *other;
    if (size < 0) {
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
    require(uv_tcp_init(listener->loop, &peer->tcp));
    require(uv_accept(listener, (uv_stream_t *)&peer->tcp));
    require(uv_read_start((uv_stream_t *)&peer->tcp, buffer_lend, peer_read));
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: PORT SCRIPT each|churn|broadcast");
    signal(SIGPIPE, SIG_IGN);
    script = script_load(argv[2]);
    broadcasts = !strcmp(argv[3], "broadcast");

    struct sockaddr_in address;
    uv_tcp_t listener;
    require(uv_ip4_addr("127.0.0.1", (int)strtol(argv[1], NULL, 10), &address));
    require(uv_tcp_init(uv_default_loop(), &listener));
    require(uv_tcp_bind(&listener, (struct sockaddr *)&address, 0));
    require(uv_tcp_nodelay(&listener, 1)); /* accepted sockets inherit it */
    require(uv_listen((uv_stream_t *)&listener, SOMAXCONN, peer_accept));
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
