/* Asks the master for a TLS worker's help. */
#include "worker/outbound/secure.h"

#include "shared/codec/writer.h"
#include "shared/ipc/descriptor.h"

#include <errno.h>

static channel *master;

void secure_start(channel *to_master) {
    master = to_master;
}

int secure_begin(int socket, const char *host, uint64_t deadline) {
    int pair[2] = {-1, -1};
    ferry_out body = {0};
    writer_put_string(&body, host);
    ferry_put_uint(&body, deadline);
    bool failed = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ||
                  channel_send(master, MESSAGE_SECURE, &body, (int[]){socket, pair[1]}, 2);
    int cause = errno;
    if (failed) fd_close(&pair[0]);
    fd_close(&pair[1]);
    fd_close(&socket);
    writer_free(&body);
    errno = cause;
    return pair[0];
}
