/* Lists the addresses of a URL. */
#include "worker/outbound/addresses.h"

#include <stdlib.h>
#include <string.h>

static void addresses_add(addresses *a, const void *at, socklen_t length) {
    if (a->count == MOST_ADDRESSES) return;
    memcpy(&a->each[a->count].at, at, length);
    a->each[a->count++].length = length;
}

void addresses_from_url(addresses *a, const url_parts *u) {
    if (u->path) {
        a->count = !url_unix_address(u->path, &a->each->at, &a->each->length, &(problem){""});
        return;
    }
    uint16_t port = htons((uint16_t)strtoul(u->port, NULL, 10));
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = port};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = port};
    if (inet_pton(AF_INET, u->host, &four.sin_addr) == 1)
        addresses_add(a, &four, sizeof four);
    else if (inet_pton(AF_INET6, u->host, &six.sin6_addr) == 1)
        addresses_add(a, &six, sizeof six);
}

/* Adds the next of that family, or of any other, and returns where to look after it. */
static const struct addrinfo *add_next(addresses *a, const struct addrinfo *from, int family,
                                       bool same) {
    while (from && (from->ai_family == family) != same) from = from->ai_next;
    if (from) addresses_add(a, from->ai_addr, from->ai_addrlen);
    return from ? from->ai_next : NULL;
}

void addresses_from_resolver(addresses *a, const struct addrinfo *found) {
    for (const struct addrinfo *first = found, *other = found; first || other;) {
        first = add_next(a, first, found->ai_family, true);
        other = add_next(a, other, found->ai_family, false);
    }
}
