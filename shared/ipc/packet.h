/* One message with descriptors on a SOCK_SEQPACKET socket. */
#pragma once

#include <ferry.h>
#include <sys/types.h>

enum { PACKET_BYTES = 65536, PACKET_FDS = 65 };

/* Received descriptors. Their holder owns each until it takes it or closes the lot. */
typedef struct packet_fds {
    int fd[PACKET_FDS]; /* -1 once taken */
    unsigned count;
    bool truncated; /* some were dropped, at the receiver's descriptor limit */
} packet_fds;

/* Never blocks. Returns 0, or -1 and errno. The caller keeps its descriptors. */
int packet_send(int socket, ferry_str bytes, const int *fds, unsigned count);

/* Never blocks. Returns the length, 0 at the end, or -1 and errno. */
ssize_t packet_receive(int socket, void *bytes, size_t size, packet_fds *fds);

/* Returns -1 if there is no such descriptor. */
int packet_take_fd(packet_fds *fds, unsigned index);
void packet_close_fds(packet_fds *fds);
