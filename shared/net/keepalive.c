/* Turns peer_timeout into the kernel's settings. */
#include "shared/net/keepalive.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

enum { KEEPALIVE_PROBES = 4, LONGEST_KEEPALIVE_S = 32767 };

static void set_option(int socket, int level, int name, uint64_t value) {
    int option = (int)MIN(value, LONGEST_KEEPALIVE_S);
    setsockopt(socket, level, name, &option, sizeof option);
}

void keepalive_set(int socket, uint64_t timeout) {
    uint64_t half = timeout / 2000;
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, timeout != 0);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, MAX(half, 1));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, MAX(half / KEEPALIVE_PROBES, 1));
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}
