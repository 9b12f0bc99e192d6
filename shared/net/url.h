/* The form of the URLs that name a socket: PIPELINE[+tls]://HOST:PORT, PIPELINE[+tls]+unix://PATH.
 */
#pragma once

#include "shared/base/problem.h"

#include <sys/socket.h>

typedef struct url_parts {
    const char *pipeline;
    bool tls;
    const char *path;        /* NULL unless it is a Unix socket */
    const char *host, *port; /* NULL if it is; the host may be empty */
    bool bracketed;          /* so the host must be an IPv6 address */
} url_parts;

/* Cuts `text` up, and points into it. The problem says what is wrong, without quoting the URL. */
int url_split(char *text, url_parts *u, problem *p);

/* Fails if the path is too long for a socket. */
int url_unix_address(const char *path, struct sockaddr_storage *address, socklen_t *length,
                     problem *p);
