/* A channel's packet is the type, a byte that says whether the body is in a memfd, and the body.
 * That memfd is the first descriptor, so it is the last to be lost at the descriptor limit. */
#include "shared/ipc/channel.h"

#include "shared/base/list.h"
#include "shared/codec/writer.h"
#include "shared/memory/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { HEADER_BYTES = 2, RETRY_MS = 10, MESSAGES_PER_TURN = 16 };

typedef struct outgoing {
    list link;
    packet_fds fds;
    size_t length;
    char bytes[];
} outgoing;

struct channel {
    uv_poll_t poll;
    uv_timer_t retry; /* for failures that the socket's readiness says nothing about */
    int socket, events, open_handles;
    enum { CHANNEL_OPEN, CHANNEL_PAUSED, CHANNEL_ENDED, CHANNEL_FREED } state;
    list queue;
    channel_receiver *receiver;
    void *arg;
};

static void channel_ready(uv_poll_t *poll, int status, int events);
static void channel_flush(channel *c);

static void channel_watch(channel *c, int events) {
    if (c->state != CHANNEL_OPEN || c->events == events) return;
    c->events = events;
    uv_poll_start(&c->poll, events, channel_ready);
}

static void outgoing_free(outgoing *o) {
    packet_close_fds(&o->fds);
    free(o);
}

/* Too many descriptors in flight, or no kernel memory. */
static bool is_passing_shortage(int cause) {
    return cause == ETOOMANYREFS || cause == ENOMEM || cause == ENOBUFS;
}

static void channel_retry(uv_timer_t *timer) {
    channel_flush(timer->data);
}

static void channel_flush(channel *c) {
    int events = UV_READABLE;
    LIST_EACH(outgoing, o, &c->queue, link) {
        if (packet_send(c->socket, (ferry_str){o->bytes, o->length}, o->fds.fd, o->fds.count)) {
            if (errno == EAGAIN) events |= UV_WRITABLE;
            if (is_passing_shortage(errno)) uv_timer_start(&c->retry, channel_retry, RETRY_MS, 0);
            if (errno == EAGAIN || is_passing_shortage(errno)) {
                channel_watch(c, events);
                return;
            }
        }
        list_remove(&o->link);
        outgoing_free(o);
    }
    channel_watch(c, events);
}

static int channel_enqueue(channel *c, ferry_str bytes, const int *fds, unsigned count) {
    outgoing *o = must_alloc(sizeof *o + bytes.len);
    o->length = bytes.len;
    memcpy(o->bytes, bytes.ptr, bytes.len);
    for (; o->fds.count < count; o->fds.count++) {
        o->fds.fd[o->fds.count] = fcntl(fds[o->fds.count], F_DUPFD_CLOEXEC, 0);
        if (o->fds.fd[o->fds.count] >= 0) continue;
        outgoing_free(o);
        return FERRY_EIO;
    }
    list_append(&c->queue, &o->link);
    channel_flush(c);
    return 0;
}

int channel_send(channel *c, message_type type, const ferry_out *body, const int *fds,
                 unsigned count) {
    MUST(count <= CHANNEL_FDS);
    if (body && body->error) return body->error;
    ferry_str content = ferry_out_bytes(body);
    bool spilled = content.len > PACKET_BYTES - HEADER_BYTES;
    int all[PACKET_FDS];
    if (spilled && (all[0] = memfd_constant("ferry-message", content)) < 0) return FERRY_EIO;
    if (count) memcpy(all + spilled, fds, count * sizeof *fds);

    char bytes[PACKET_BYTES];
    bytes[0] = (char)type;
    bytes[1] = (char)spilled;
    if (!spilled) memcpy(bytes + HEADER_BYTES, content.ptr, content.len);
    ferry_str packet = {bytes, HEADER_BYTES + (spilled ? 0 : content.len)};

    int result = 0;
    if (!list_empty(&c->queue) || packet_send(c->socket, packet, all, count + spilled))
        result = channel_enqueue(c, packet, all, count + spilled);
    if (spilled) close(all[0]);
    return result;
}

static ferry_str take_spilled_body(packet_fds *fds) {
    if (!fds->count) return (ferry_str){0};
    ferry_str view = memfd_view(fds->fd[0]);
    close(fds->fd[0]);
    memmove(fds->fd, fds->fd + 1, --fds->count * sizeof *fds->fd);
    return view;
}

/* Returns whether there may be more. */
static bool channel_receive(channel *c) {
    char bytes[PACKET_BYTES];
    message m;
    ssize_t length = packet_receive(c->socket, bytes, sizeof bytes, &m.fds);
    if (length < 0 && (errno == EAGAIN || is_passing_shortage(errno))) return false;
    if (length < HEADER_BYTES) {
        packet_close_fds(&m.fds);
        uv_poll_stop(&c->poll);
        c->state = CHANNEL_ENDED;
        c->receiver(NULL, c->arg);
        return false;
    }
    ferry_str view = bytes[1] ? take_spilled_body(&m.fds) : (ferry_str){0};
    m.type = (message_type)bytes[0];
    m.body = reader_over(
        bytes[1] ? view : (ferry_str){bytes + HEADER_BYTES, (size_t)length - HEADER_BYTES});
    if (bytes[1] && !view.ptr) reader_fail(&m.body, FERRY_EIO);
    c->receiver(&m, c->arg);
    packet_close_fds(&m.fds);
    memfd_unview(view);
    return true;
}

void channel_drain(channel *c) {
    while (c->state == CHANNEL_OPEN && channel_receive(c)) continue;
}

static void channel_ready(uv_poll_t *poll, int status, int events) {
    channel *c = poll->data;
    if (status < 0) c->events = 0; /* libuv has stopped the poll, though messages may be waiting */
    if (status < 0 || (events & UV_WRITABLE)) channel_flush(c);
    for (int i = 0; i < MESSAGES_PER_TURN && c->state == CHANNEL_OPEN; i++)
        if (!channel_receive(c)) break;
}

channel *channel_new(uv_loop_t *loop, int socket, channel_receiver *receiver, void *arg) {
    channel *c = must_alloc(sizeof *c);
    *c = (channel){.socket = socket, .open_handles = 2, .receiver = receiver, .arg = arg};
    list_init(&c->queue);
    MUST(uv_poll_init(loop, &c->poll, socket) == 0);
    uv_timer_init(loop, &c->retry);
    c->poll.data = c->retry.data = c;
    channel_watch(c, UV_READABLE);
    return c;
}

static void channel_handle_closed(uv_handle_t *handle) {
    channel *c = handle->data;
    if (--c->open_handles == 0) free(c);
}

void channel_free(channel *c) {
    if (!c) return;
    c->state = CHANNEL_FREED;
    for (list *link; (link = list_shift(&c->queue));)
        outgoing_free(CONTAINER_OF(link, outgoing, link));
    uv_close((uv_handle_t *)&c->poll, channel_handle_closed);
    uv_close((uv_handle_t *)&c->retry, channel_handle_closed);
    close(c->socket);
}

void channel_pause(channel *c) {
    if (c->state == CHANNEL_OPEN) c->state = CHANNEL_PAUSED;
}

void channel_resume(channel *c) {
    if (c->state != CHANNEL_PAUSED) return;
    c->state = CHANNEL_OPEN;
    channel_flush(c);
}

bool channel_flushed(const channel *c) {
    return list_empty(&c->queue);
}

int channel_socket(const channel *c) {
    return c->socket;
}
