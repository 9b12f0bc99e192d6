/* MessagePack-RPC, as a server and as a client reads it. */
#include "tests/fuzz/conversation.h"

enum { TEXT_HEAD = 2, MOST_CALLS = 3 };

static void server_conclude(buffer *heard) {
    for (ferry_in *in = ferry_unpack(buffer_bytes(heard)); ferry_peek(in) != FERRY_END;)
        MUST(ferry_peek(in) == FERRY_ARRAY && ferry_get_packed(in).len);
    conversation_merge_refusals(
        heard, TEXT_HEAD,
        (const char *[]){"toobig: the message is larger", "protocol: the message is not", NULL});
}

void fuzz_rpc(ferry_str input) {
    conversation_check(&(conversation){mirror_init, .pipeline = "rpc", .conclude = server_conclude},
                       input);
}

static ferry_future calls[MOST_CALLS];
static size_t call_count;

static int caller_open(ferry_ctx *ctx) {
    for (size_t i = 0; i < call_count; i++)
        MUST(ferry_keep(calls[i] = ferry_rpc_call(ctx, "ask", NULL)) == 0);
    return 0;
}

static int caller_message(ferry_ctx *ctx, ferry_str method, ferry_in *values) {
    ferry_write(ctx, method);
    while (ferry_peek(values) != FERRY_END) ferry_write(ctx, ferry_get_packed(values));
    MUST(ferry_end(values) == 0);
    return 0;
}

static int caller_init(ferry_module *m) {
    FERRY_HANDLER(m, "caller", .open = caller_open, .message = caller_message);
    return ferry_pipeline(m, "caller", "rpc-client caller");
}

/* Every call has an outcome once the server has ended. */
static void client_conclude(buffer *heard) {
    for (size_t i = 0; i < call_count; i++) {
        int status = ferry_status(calls[i]);
        MUST(status != FERRY_PENDING);
        bool refused = status == FERRY_ETOOBIG || status == FERRY_EPROTOCOL;
        conversation_add(heard, text_from(refused ? "(refused)" : ferry_cause(calls[i])));
        if (!status) conversation_add(heard, ferry_get_packed(ferry_result(calls[i])));
        ferry_release(calls[i]);
    }
}

/* The first byte is how many calls await the input. */
void fuzz_rpc_client(ferry_str input) {
    call_count = input_byte(&input) % (MOST_CALLS + 1);
    conversation_check(&(conversation){caller_init, .pipeline = "caller", .may_hold = call_count,
                                       .conclude = client_conclude},
                       input);
}
