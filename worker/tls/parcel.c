/* Packs and opens parcels, and leaves no copy of the keys behind. */
#include "worker/tls/parcel.h"

#include "shared/ipc/descriptor.h"
#include "shared/ipc/packet.h"
#include "worker/tls/details.h"

#include <errno.h>
#include <sys/socket.h>

enum { TRIES = 64 }; /* a receive that fails for lack of memory leaves the packet where it is */

typedef union content {
    struct {
        uint64_t zero; /* so that keys can never be taken for a sentence, and logged */
        tls_record_layer records;
        char details[PARCEL_MOST_DETAILS];
    };
    char refusal[PARCEL_MOST_DETAILS];
} content;

int parcel_fill(int end, int socket, const tls_record_layer *records, const char *details) {
    size_t length = details_length(details);
    MUST(length <= PARCEL_MOST_DETAILS);
    content c;
    c.zero = 0;
    memcpy(&c.records, records, sizeof *records);
    memcpy(c.details, details, length);
    int result =
        packet_send(end, (ferry_str){(char *)&c, offsetof(content, details) + length}, &socket, 1);
    explicit_bzero(&c.records, sizeof c.records);
    return result;
}

int parcel_new(int socket, const tls_record_layer *records, const char *details) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) return -1;
    if (parcel_fill(pair[0], socket, records, details)) fd_close(&pair[1]);
    fd_close(&pair[0]);
    return pair[1];
}

int parcel_open(int parcel, tls_record_layer *records, char **details, problem *why) {
    content c;
    packet_fds fds;
    int socket = -1;
    ssize_t length;
    for (int left = TRIES; (length = packet_receive(parcel, &c, sizeof c, &fds)) < 0 && --left;)
        continue;
    if (length <= 0 || fds.truncated) {
        problem_set(why, "%s",
                    length ? strerror(length < 0 ? errno : EMFILE) : "no TLS worker could take it");
    } else if (fds.count != 1 || (size_t)length <= offsetof(content, details)) {
        problem_set(why, "%.*s", (int)length, c.refusal);
    } else {
        socket = packet_take_fd(&fds, 0);
        memcpy(records, &c.records, sizeof *records);
        *details = must_copy(c.details, (size_t)length - offsetof(content, details));
    }
    explicit_bzero(&c.records, sizeof c.records);
    packet_close_fds(&fds);
    fd_close(&parcel);
    return socket;
}
