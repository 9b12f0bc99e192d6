/* Makes listening sockets, and removes their paths. */
#pragma once

#include "shared/base/problem.h"

#include <sys/socket.h>

/* Takes systemd's socket for the address, if there is one. Replaces a Unix socket that nobody
 * listens on, and never anything else. Returns the socket, or -1 and the problem. */
int bind_socket(const struct sockaddr_storage *address, socklen_t length, int type,
                const char *name, problem *p);

/* A Unix socket's path, or "" for another kind of address. */
const char *bind_path(const struct sockaddr_storage *address);

/* The identity of the file at a Unix socket's path, or 0. */
uint64_t bind_file_identity(const char *path);

/* Removes the path unless another socket has taken it over, or it is systemd's. */
void bind_unlink(const char *path, uint64_t identity);
