/* Finds a socket for an outbound connection, which meanwhile is pinned and keeps its output. */
#pragma once

#include "shared/net/url.h"
#include "worker/connection/conn.h"

/* Returns a connection that is still to be opened, or NULL. Nothing happens before it returns. */
conn *dial_start(const endpoint *e, const url_parts *u, const char *url);

/* Succeeds when the connection has its socket. Ending it early ends the connection. */
ferry_future dial_future(const conn *c);

/* Whether a thread may be inside the resolver, where nothing can interrupt it. */
bool dial_has_lookups(void);
