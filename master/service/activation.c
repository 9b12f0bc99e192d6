/* Socket activation: takes the sockets that $LISTEN_FDS counts, and finds them by address. */
#include "master/service/activation.h"

#include "master/accept/bind.h"
#include "shared/base/must.h"
#include "shared/log/log.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_DESCRIPTOR = 3 };

typedef struct passed {
    int fd, type;
    bool used;
    struct sockaddr_storage address;
    socklen_t address_length;
} passed;

static passed *sockets;
static size_t socket_count;

static int socket_option(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static passed *passed_add(int fd) {
    sockets = must_resize(sockets, (socket_count + 1) * sizeof *sockets);
    passed *s = &sockets[socket_count++];
    *s =
        (passed){.fd = fd, .type = socket_option(fd, SO_TYPE), .address_length = sizeof s->address};
    getsockname(fd, (struct sockaddr *)&s->address, &s->address_length);
    return s;
}

static long variable_take(const char *name) {
    const char *text = getenv(name);
    long value = text ? strtol(text, NULL, 10) : 0;
    unsetenv(name);
    return value;
}

void activation_start(void) {
    long owner = variable_take("LISTEN_PID"), count = variable_take("LISTEN_FDS");
    unsetenv("LISTEN_FDNAMES");
    if (owner != getpid()) return;
    for (int fd = FIRST_DESCRIPTOR; fd - FIRST_DESCRIPTOR < count; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC)) return;
        if (socket_option(fd, SO_ACCEPTCONN)) {
            fcntl(fd, F_SETFL, O_NONBLOCK);
            passed_add(fd);
        } else {
            log_warn("descriptor %d from systemd is not a listening socket; use ListenStream= and "
                     "Accept=no",
                     fd);
        }
    }
}

/* The unused end of an address is zeros. */
int activation_find(const struct sockaddr_storage *address, int type) {
    for (size_t i = 0; i < socket_count; i++) {
        passed *s = &sockets[i];
        if (s->type != type || memcmp(&s->address, address, s->address_length) != 0) continue;
        s->used = true;
        return s->fd;
    }
    return -1;
}

bool activation_owns_path(const char *path) {
    for (size_t i = 0; i < socket_count; i++)
        if (strcmp(bind_path(&sockets[i].address), path) == 0) return true;
    return false;
}

void activation_warn_of_unused(void) {
    for (size_t i = 0; i < socket_count; i++) {
        const passed *s = &sockets[i];
        char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
        if (s->used) continue;
        if (s->address.ss_family != AF_UNIX)
            getnameinfo((const struct sockaddr *)&s->address, s->address_length, host, sizeof host,
                        port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
        bool six = s->address.ss_family == AF_INET6;
        log_warn("systemd passed a socket on %s%s%s%s%s%s, which no listener has taken",
                 bind_path(&s->address), six ? "[" : "", host, six ? "]" : "", *port ? ":" : "",
                 port);
    }
}

void activation_carry(carrier *c) {
    for (size_t i = 0; carry_more(c, i < socket_count); i++) {
        int fd = carrier_is_reading(c) ? -1 : sockets[i].fd;
        carry_fd(c, &fd);
        passed *s = carrier_is_reading(c) ? passed_add(fd) : &sockets[i];
        CARRY(c, s->used);
    }
}
