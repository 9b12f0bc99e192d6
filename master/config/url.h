/* The URLs that listeners and `ferry call` take: PIPELINE://HOST:PORT and PIPELINE+unix://PATH. */
#pragma once

#include "master/config/place.h"
#include "shared/config/config.h"
#include "shared/net/url.h"

/* Fills in everything but the limits; listener_config_fini frees it, after a failure too. A host
 * name is resolved here, to its first IPv4 address or else its first IPv6 one. */
int url_parse(listener_config *l, const char *url, place at, problem *p);

bool url_same_address(const listener_config *a, const listener_config *b);

/* Whether two listeners could not both be bound. */
bool url_conflicts(const listener_config *a, const listener_config *b);

/* The host as it was written, or "localhost" for a Unix socket. The caller frees it. */
char *url_host(const listener_config *l);
