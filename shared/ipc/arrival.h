/* A new connection on its way from the master to a worker. A packet on a worker's inbox is an array
 * of these, with the sockets in the same order. It stands alone, so the master can take it back. */
#pragma once

#include <arpa/inet.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum { ARRIVAL_BATCH = 32 };

typedef struct peer {
    uint8_t address[16];
    uint16_t port, family;
} peer;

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
