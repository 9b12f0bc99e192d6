/* What the fuzz targets share. A target is a function here, a row in main.c and a file in seeds/.
 */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/text.h"

#include <ferry_harness.h>

void fuzz_msgpack(ferry_str input);
void fuzz_rpc(ferry_str input);
void fuzz_rpc_client(ferry_str input);
void fuzz_http(ferry_str input);
void fuzz_websocket(ferry_str input);
void fuzz_framing(ferry_str input);
void fuzz_redis(ferry_str input);
void fuzz_proxy(ferry_str input);
void fuzz_saved(ferry_str input);
void fuzz_catalog(ferry_str input);
void fuzz_ring(ferry_str input);
void fuzz_bus(ferry_str input);
void fuzz_tls(ferry_str input);

/* Takes the input's first byte, or 0 if it is empty. */
static inline uint8_t input_byte(ferry_str *input) {
    if (!input->len) return 0;
    input->len--;
    return (uint8_t)*input->ptr++;
}

/* Takes the input up to its first space, and drops the space. */
static inline ferry_str input_word(ferry_str *input) {
    ferry_str word = {input->ptr, 0};
    while (input->len && input_byte(input) != ' ') word.len++;
    return word;
}

/* Prints both and aborts, unless they are equal. */
void fuzz_expect_same(ferry_str expected, ferry_str found);

/* Starts the harness with limits that a short input can reach. `setting` may be NULL. */
void fuzz_start(int (*init)(ferry_module *m), const char *setting);

/* Routes, methods and handlers whose output depends on nothing but their input. */
int mirror_init(ferry_module *m);

#define MIRROR_UPGRADE(path)                                                                       \
    "GET " path " HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"            \
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
