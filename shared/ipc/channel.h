/* Typed messages of any size, with descriptors, between two processes. It never blocks. */
#pragma once

#include "shared/codec/reader.h"
#include "shared/ipc/message.h"
#include "shared/ipc/packet.h"

#include <uv.h>

enum { CHANNEL_FDS = PACKET_FDS - 1 };

typedef struct channel channel;

/* Borrowed for the callback. Descriptors that it does not take are closed. */
typedef struct message {
    message_type type;
    ferry_in body; /* has an error if the body could not be received */
    packet_fds fds;
} message;

/* Gets NULL, once, after the peer's last message. It may free the channel. */
typedef void channel_receiver(message *received, void *arg);

/* Takes over a SOCK_SEQPACKET socket. */
channel *channel_new(uv_loop_t *loop, int socket, channel_receiver *receiver, void *arg);

/* Closes the socket and drops what is unsent. NULL is harmless. */
void channel_free(channel *c);

/* Sends now or queues, in order. The caller keeps its descriptors. It fails only for lack of memory
 * or descriptors: what is sent to a dead peer is dropped, and the receiver learns of the death. */
int channel_send(channel *c, message_type type, const ferry_out *body, const int *fds,
                 unsigned count);

/* Delivers everything that has arrived, without waiting for the loop. */
void channel_drain(channel *c);

/* Holds back the delivery of messages, and lets it go on. The loop must not run in between. */
void channel_pause(channel *c);
void channel_resume(channel *c);

/* Whether everything has been sent. */
bool channel_flushed(const channel *c);

int channel_socket(const channel *c);
