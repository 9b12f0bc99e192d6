/* The state of a "websocket" handler, and what its two directions share. */
#pragma once

#include "worker/pipeline/pipeline.h"
#include "worker/protocols/websocket/frame.h"

enum {
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_PROTOCOL = 1002,
    CLOSE_NO_CODE = 1005,
    CLOSE_ABNORMAL = 1006,
    CLOSE_BAD_TEXT = 1007,
    CLOSE_TOO_BIG = 1009,
    CLOSE_FAILED = 1011,
};

/* Each tick of the ping timer takes one step, and any input goes back to the first. */
typedef enum liveness { PEER_HEARD, PEER_QUIET, PEER_PINGED } liveness;

typedef struct session {
    buffer message;   /* what has come of a message that is not whole; later, the close's reason */
    uint32_t checked; /* of that, what is known to be UTF-8 */
    uint32_t fragments;
    uint32_t left, mask; /* for the rest of the frame that is arriving */
    uint16_t close_code; /* 0 until a close frame has gone one way or the other */
    uint8_t opcode;      /* of the message that is arriving, or FRAME_CONTINUATION between two */
    uint8_t liveness;
    bool last;   /* the frame ends its message */
    bool binary; /* the kind of plain writes */
} session;

/* The message that the handlers are looking at. It is known to be what its kind says. */
typedef struct delivery {
    const ferry_ctx *ctx;
    ferry_str bytes;
    frame_opcode opcode;
} delivery;

extern delivery session_delivery;

static inline session *session_of(ferry_ctx *websocket) {
    return (session *)websocket->state;
}

static inline bool close_code_is_sendable(unsigned code) {
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

/* The hooks of the handler. */
ptrdiff_t receive_decode(ferry_ctx *ctx, ferry_str in);
int send_write(ferry_ctx *ctx, ferry_msg *msg);
int send_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg);

int send_frame(ferry_ctx *websocket, frame_opcode opcode, ferry_str payload);

/* Sends the close frame, after which nothing is sent, and closes. The reason fits a frame. */
void send_close(ferry_ctx *websocket, uint16_t code, ferry_str reason);

/* The code for a connection that ends before any close frame. CLOSE_ABNORMAL is not sent. */
static inline uint16_t session_parting_code(const conn *c) {
    if (c->input_half != HALF_OPEN || !conn_takes_output(c)) return CLOSE_ABNORMAL;
    return c->failed ? CLOSE_FAILED : self.finishing ? CLOSE_GOING_AWAY : CLOSE_NORMAL;
}
