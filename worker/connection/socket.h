/* The transport for real sockets. */
#pragma once

#include "worker/connection/conn.h"

int socket_start(problem *p);

/* Takes over a connected socket, as a frozen connection. On failure it closes the socket. */
conn *socket_adopt(int fd, const endpoint *e, const peer *from);

/* Opens a new connection from the inbox. On failure it closes the socket. */
bool socket_take(int fd, const arrival *a);

int socket_fd(const conn *c);
