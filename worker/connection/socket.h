/* The transport for real sockets. */
#pragma once

#include "worker/connection/conn.h"

int socket_start(problem *p);

/* Makes a frozen connection, or returns NULL. Until its socket comes it has the given transport,
 * which frees it with `free`. */
conn *socket_reserve(const transport *meanwhile, const endpoint *e, const peer *from);

/* Takes over a connected socket, even if it fails. */
int socket_attach(conn *c, int fd);

/* The same for a descriptor from another process: a parcel, if the connection has a tunnel. */
int socket_import(conn *c, int fd, problem *why);

/* The descriptor to send to another process, or -1. Give it to socket_exported afterwards. */
int socket_export(const conn *c);
void socket_exported(const conn *c, int fd);

/* Opens a new connection from the inbox. On failure it closes the socket. */
bool socket_take(int fd, const arrival *a);
