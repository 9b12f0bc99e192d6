/* The PROXY protocol's header, by itself and before a pipeline. */
#include "shared/codec/proxy_header.h"
#include "tests/fuzz/conversation.h"

/* The first verdict that a prefix gets is the verdict on the whole. */
static void prefixes_check(ferry_str bytes) {
    peer whole = {0};
    ptrdiff_t verdict = proxy_header_read(bytes, &whole), found = 0;
    size_t length = 0;
    peer client = {0};
    while (!found && length < bytes.len)
        found = proxy_header_read((ferry_str){bytes.ptr, ++length}, &client);
    MUST(found == verdict && memcmp(&client, &whole, sizeof whole) == 0);
    MUST(verdict > 0 ? (size_t)verdict == length : !whole.family);
}

void fuzz_proxy(ferry_str input) {
    ferry_str bytes = input;
    input_word(&bytes);
    if (bytes.len) prefixes_check(bytes);
    conversation_check(&(conversation){mirror_init, "proxy_protocol=true", .pipeline = "peer"},
                       input);
}
