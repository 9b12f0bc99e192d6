/* A new connection on its way from the master to a worker. A packet on a worker's inbox is an array
 * of these, with the sockets in the same order. It stands alone, so the master can take it back. */
#pragma once

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

enum { ARRIVAL_BATCH = 32 };

typedef struct peer {
    uint8_t address[16];
    uint16_t port, family;
} peer;

static inline peer peer_from(const struct sockaddr_storage *socket_address) {
    const struct sockaddr_in *v4 = (const void *)socket_address;
    const struct sockaddr_in6 *v6 = (const void *)socket_address;
    peer p = {.family = socket_address->ss_family};
    if (p.family == AF_INET) memcpy(p.address, &v4->sin_addr, sizeof v4->sin_addr);
    if (p.family == AF_INET6) memcpy(p.address, &v6->sin6_addr, sizeof v6->sin6_addr);
    if (p.family == AF_INET || p.family == AF_INET6) p.port = ntohs(v4->sin_port); /* as in v6 */
    return p;
}

/* Valid until the next call. */
static inline const char *peer_address(const peer *p) {
    static char text[INET6_ADDRSTRLEN];
    if (p->family == AF_UNIX) return "unix";
    return inet_ntop(p->family, p->address, text, sizeof text) ? text : "";
}

typedef struct arrival {
    uint32_t listener;  /* its index in an I/O worker's configuration; for a TLS worker, its id */
    uint32_t is_parcel; /* it has been through a TLS worker: see worker/tls/parcel.h */
    peer peer;
} arrival;

/* How many can be read from this end of an inbox, which may be -1. */
static inline size_t arrival_count_waiting(int end) {
    int bytes = 0;
    if (end >= 0) ioctl(end, FIONREAD, &bytes);
    return (size_t)bytes / sizeof(arrival);
}
