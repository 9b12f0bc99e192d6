/* HTTP requests and WebSocket frames. */
#include "tests/fuzz/conversation.h"

static void dates_omit(buffer *heard) {
    conversation_omit(heard, "Date: ", strlen("Thu, 01 Jan 1970 00:00:00 GMT"));
}

static void http_conclude(buffer *heard) {
    dates_omit(heard);
    conversation_omit(heard, "HTTP/1.1 100 Continue\r\n\r\n", 0);
    conversation_merge_refusals(heard, 0,
                                (const char *[]){"HTTP/1.1 400", "HTTP/1.1 414", "HTTP/1.1 417",
                                                 "HTTP/1.1 431", "HTTP/1.1 501", "HTTP/1.1 505",
                                                 NULL});
}

void fuzz_http(ferry_str input) {
    conversation_check(&(conversation){mirror_init, .pipeline = "http", .conclude = http_conclude},
                       input);
}

/* An odd first byte has the messages carry RPC. */
void fuzz_websocket(ferry_str input) {
    conversation c = {mirror_init, .pipeline = "http", .conclude = dates_omit};
    c.greeting =
        input_byte(&input) % 2 ? MIRROR_UPGRADE("/socket/rpc") : MIRROR_UPGRADE("/socket/echo");
    conversation_check(&c, input);
}
