/* Where a server listens: a port on loopback, or a Unix socket. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in tcp;
        struct sockaddr_un local;
    };
    socklen_t size;
};

/* Takes an absolute path or a port. Exits with a message if a path is too long. */
struct address address_parse(const char *text);
