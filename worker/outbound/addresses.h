/* The addresses that a URL stands for, in the order in which to try them. */
#pragma once

#include "shared/ipc/arrival.h"
#include "shared/net/url.h"

#include <netdb.h>

enum { MOST_ADDRESSES = 8 };

typedef struct address {
    struct sockaddr_storage at;
    socklen_t length;
} address;

typedef struct addresses {
    unsigned count;
    address each[MOST_ADDRESSES];
} addresses;

/* Gives none for a host that needs the resolver. */
void addresses_from_url(addresses *a, const url_parts *u);

/* Keeps the resolver's order within each family, and lets the families take turns. */
void addresses_from_resolver(addresses *a, const struct addrinfo *found);
