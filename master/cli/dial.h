/* Connecting, for commands that have nothing else to do meanwhile. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

/* Returns a connected socket of that type, or -1 and errno. A timeout of 0 is no limit. */
int dial(const struct sockaddr_storage *address, socklen_t length, int type, uint64_t timeout);

/* Waits until the descriptor has one of poll's events, and returns those that it has; or 0 once
 * clock_ms has passed the deadline. A deadline of 0 is no limit. */
int dial_wait(int fd, short events, uint64_t deadline);
