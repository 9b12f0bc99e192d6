/* One request and its response. It exists only while they are in progress, so the handler's state
 * on an idle connection is one NULL pointer. */
#pragma once

#include "worker/protocols/http/body.h"
#include "worker/protocols/http/router.h"
#include "worker/task/call.h"

/* What input means at the moment. These values travel in saved state. */
typedef enum exchange_input {
    INPUT_HEAD,     /* the head is not whole; its bytes stay with the host */
    INPUT_HELD,     /* it must wait for a guard, a route or a streamed response */
    INPUT_COLLECT,  /* the body, which the route gets whole */
    INPUT_UPLOAD,   /* the body, which a handler gets piece by piece */
    INPUT_UPLOADED, /* its last byte, left unused so that the end of a pause is noticed */
    INPUT_DISCARD,  /* the body of a request that has its answer */
} exchange_input;

/* How far the response has come. These values travel in saved state. */
typedef enum exchange_output {
    OUTPUT_NONE,
    OUTPUT_CHUNKS,
    OUTPUT_COUNTED,     /* a stream of a stated length */
    OUTPUT_UNTIL_CLOSE, /* a stream to an HTTP/1.0 client */
    OUTPUT_DONE,
} exchange_output;

typedef struct exchange {
    ferry_ctx *ctx; /* NULL in a task worker */
    request_head head;
    ferry_str body;
    body_reader reader;
    const route *route;  /* NULL if none matches */
    const route *called; /* the guard or route that runs, or ran last */
    buffer collected;    /* the body, once it is not in the host's input */
    buffer fields;       /* the response's own header lines */
    ferry_out reply;
    struct note *notes;
    struct decoding *decodings;
    buffer kept;     /* the newest of the blocks behind exchange_alloc */
    ferry_str guest; /* the name of the innermost handler that was added for this request */
    uint64_t began, sent, length;
    uint64_t guards;   /* the sum of the digests of those that it has passed */
    const char *fault; /* how the module misused the response */
    uint16_t status;   /* 0 until somebody sets it */
    uint8_t input, output;
    bool calling;   /* a guard or route is running or suspended */
    bool guarding;  /* and it is a guard */
    bool passed;    /* which has let the request through */
    bool owns_head; /* it no longer points into the host's input */
    bool closes;    /* the connection ends with this response */
    bool unguarded; /* it has passed the guards of other code, which are not this code's */
    bool typed, dated;
    bool origin_allowed; /* the route has allowed this request's origin to open a WebSocket */
    struct offload *offload;
} exchange;

typedef struct note {
    struct note *next;
    ferry_str key, value;
} note;

extern const ferry_state_spec exchange_state;

/* The calls of guards and routes, on a loop and in a task worker. `detail` is the exchange. */
extern const call_protocol serve_calls, blocking_calls;

static inline exchange *exchange_of(const ferry_call *call) {
    bool ours = call && (call->protocol == &serve_calls || call->protocol == &blocking_calls);
    return ours ? call->detail : NULL;
}

/* The state of an "http" handler. */
static inline exchange **exchange_slot(ferry_ctx *http) {
    return (exchange **)http->state;
}

static inline const limits *exchange_limits(const exchange *x) {
    return x->ctx->conn->endpoint->limits;
}

static inline bool exchange_is_streaming(const exchange *x) {
    return x->output != OUTPUT_NONE && x->output != OUTPUT_DONE;
}

exchange *exchange_new(void);
void exchange_free(exchange *x);

/* Frees an "http" handler's exchange, if it has one. */
static inline void exchange_drop(ferry_ctx *http) {
    exchange *x = *exchange_slot(http);
    *exchange_slot(http) = NULL;
    if (x) exchange_free(x);
}

/* The request in progress on any handler's connection, or NULL. */
exchange *exchange_find(ferry_ctx *ctx);

/* Memory that lasts as long as the exchange, or NULL. */
void *exchange_alloc(exchange *x, size_t size);

/* Copies what points into the host's input. Returns false if memory is short. */
bool exchange_keep(exchange *x);

int exchange_add_note(exchange *x, ferry_str key, ferry_str value);

/* The head, the notes, and the response's status and header lines. Unpacking copies them. */
void exchange_pack_request(const exchange *x, ferry_out *out);
void exchange_unpack_request(exchange *x, ferry_in *in);
void exchange_pack_response(const exchange *x, ferry_out *out);
void exchange_unpack_response(exchange *x, ferry_in *in);

/* The memory that an "http" handler's state holds. */
size_t exchange_buffered(const void *state);
