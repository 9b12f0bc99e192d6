/* One message with descriptors on a SOCK_SEQPACKET socket. */
#include "shared/ipc/packet.h"

#include "shared/base/must.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int) * PACKET_FDS)];
} rights;

int packet_send(int socket, ferry_str bytes, const int *fds, unsigned count) {
    MUST(bytes.len && bytes.len <= PACKET_BYTES && count <= PACKET_FDS);
    struct iovec part = {(void *)bytes.ptr, bytes.len};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    rights control;
    if (count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * count);
        memset(&control, 0, message.msg_controllen);
        control.header.cmsg_len = CMSG_LEN(sizeof(int) * count);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * count);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

ssize_t packet_receive(int socket, void *bytes, size_t size, packet_fds *fds) {
    struct iovec part = {bytes, size};
    rights control;
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control};
    ssize_t length;
    do { /* a peer's death shows as ECONNRESET before the messages that it had sent */
        message.msg_controllen = CMSG_LEN(sizeof(int) * PACKET_FDS);
        length = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    } while (length < 0 && (errno == EINTR || errno == ECONNRESET));

    fds->count = 0;
    fds->truncated = length >= 0 && (message.msg_flags & MSG_CTRUNC);
    struct cmsghdr *header = length >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        fds->count = (unsigned)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(fds->fd, CMSG_DATA(header), sizeof(int) * fds->count);
    }
    return length;
}

int packet_take_fd(packet_fds *fds, unsigned index) {
    if (index >= fds->count) return -1;
    int fd = fds->fd[index];
    fds->fd[index] = -1;
    return fd;
}

void packet_close_fds(packet_fds *fds) {
    for (unsigned i = 0; i < fds->count; i++)
        if (fds->fd[i] >= 0) close(fds->fd[i]);
    fds->count = 0;
}
