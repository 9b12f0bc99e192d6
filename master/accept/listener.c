/* Listening sockets. One lasts for as long as successive configurations name its address. */
#include "master/accept/listener.h"

#include "master/accept/accept.h"
#include "master/accept/bind.h"
#include "master/master.h"
#include "master/supervise/generation.h"
#include "shared/net/keepalive.h"

#include <netinet/in.h>
#include <stdlib.h>

list listeners = LIST_INIT(listeners);
uint32_t listener_last_id;

listener *listener_adopt(int fd, const struct sockaddr_storage *address, socklen_t length) {
    listener *l = must_alloc(sizeof *l);
    *l = (listener){.fd = fd, .index = -1, .address = *address, .address_length = length};
    l->id = ++listener_last_id;
    list_append(&listeners, &l->link);
    if (fd < 0) return l;
    l->file_identity = bind_file_identity(bind_path(&l->address));
    l->poll = must_alloc(sizeof *l->poll);
    MUST(uv_poll_init(master.loop, l->poll, fd) == 0);
    l->poll->data = l;
    return l;
}

/* Listeners on port 0 have equal addresses, and pair up in order. */
static listener *listener_find(const listener_config *wanted, listener *const *taken,
                               size_t count) {
    LIST_EACH(listener, l, &listeners, link) {
        bool fits = l->fd >= 0 && l->address_length == wanted->address_length &&
                    memcmp(&l->address, &wanted->address, l->address_length) == 0;
        for (size_t i = 0; i < count; i++) fits &= taken[i] != l;
        if (fits) return l;
    }
    return NULL;
}

int listener_acquire_all(const config *c, listener **into, problem *p) {
    for (size_t i = 0; i < c->listener_count; i++) {
        const listener_config *wanted = &c->listeners[i];
        if (!(into[i] = listener_find(wanted, into, i))) {
            int fd =
                bind_socket(&wanted->address, wanted->address_length, SOCK_STREAM, wanted->url, p);
            if (fd < 0) return FERRY_EFAILED;
            into[i] = listener_adopt(fd, &wanted->address, wanted->address_length);
        }
        into[i]->references++;
    }
    return 0;
}

listener *listener_with_id(uint32_t id) {
    LIST_EACH(listener, l, &listeners, link) {
        if (l->id == id) return l;
    }
    return NULL;
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

static void listener_close(listener *l) {
    if (l->fd < 0) return;
    uv_close((uv_handle_t *)l->poll, free_handle);
    bind_unlink(bind_path(&l->address), l->file_identity);
    fd_close(&l->fd);
}

void listener_release(listener *l) {
    if (!l || --l->references) return;
    listener_close(l);
    list_remove(&l->link);
    free(l);
}

static void listener_readable(uv_poll_t *poll, int status, int events) {
    accept_batch(poll->data);
}

static void listener_watch(listener *l) {
    if (l->index >= 0 && !l->paused)
        uv_poll_start(l->poll, UV_READABLE, listener_readable);
    else if (l->fd >= 0)
        uv_poll_stop(l->poll);
}

/* Accepted sockets inherit the keep-alive. */
static void listener_tune(const listener *l, const limits *wanted) {
    listen(l->fd, (int)wanted->backlog);
    if (l->address.ss_family != AF_UNIX) keepalive_set(l->fd, wanted->peer_timeout);
}

void listener_serve(const generation *g) {
    LIST_EACH(listener, l, &listeners, link) l->index = -1;
    for (size_t i = 0; g && i < g->config->listener_count; i++) {
        g->listeners[i]->index = (int)i;
        listener_tune(g->listeners[i], &g->config->listeners[i].limits);
    }
    LIST_EACH(listener, l, &listeners, link) listener_watch(l);
}

void listener_close_unserved(void) {
    LIST_EACH(listener, l, &listeners, link) {
        if (l->index < 0) listener_close(l);
    }
}

void listener_pause(listener *l, bool paused) {
    if (paused == l->paused) return;
    l->paused = paused;
    listener_watch(l);
}

void listener_pause_all(bool paused) {
    LIST_EACH(listener, l, &listeners, link) listener_pause(l, paused);
}

char *listener_url(int fd, const listener_config *configured) {
    struct sockaddr_in6 bound = {0}; /* an IPv4 address has its port in the same place */
    socklen_t length = sizeof bound;
    if (configured->address.ss_family == AF_UNIX ||
        getsockname(fd, (struct sockaddr *)&bound, &length))
        return must_format("%s", configured->url);
    int before_port = (int)(strrchr(configured->url, ':') - configured->url);
    return must_format("%.*s:%u", before_port, configured->url, ntohs(bound.sin6_port));
}
