/* The transport for real sockets. */
#pragma once

#include "worker/connection/conn.h"

int socket_start(problem *p);

/* Takes over a connected socket, as a frozen connection. On failure it closes the socket. */
conn *socket_adopt(int fd, const endpoint *e, const peer *from);

/* The same in two steps, for a socket that is still to come. Until then the connection has the
 * given transport, which frees it with `free`. If attaching fails, it closes the socket. */
conn *socket_reserve(const transport *meanwhile, const endpoint *e, const peer *from);
int socket_attach(conn *c, int fd);

/* Opens a new connection from the inbox. On failure it closes the socket. */
bool socket_take(int fd, const arrival *a);

int socket_fd(const conn *c);
