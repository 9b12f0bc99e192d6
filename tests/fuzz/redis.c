/* The Redis protocol, as the module kv serves it. */
#include "tests/fuzz/conversation.h"

#include <stdlib.h>

static int byte_compare(const void *left, const void *right) {
    return memcmp(left, right, 1);
}

/* UNSUBSCRIBE lists channels in no order, so from there on only the bytes must be the same. */
static void redis_conclude(buffer *heard) {
    size_t at = conversation_find(heard, "$11\r\nunsubscribe");
    ferry_str all = buffer_bytes(heard);
    if (at != SIZE_MAX) qsort((char *)all.ptr + at, all.len - at, 1, byte_compare);
}

void fuzz_redis(ferry_str input) {
    conversation_check(&(conversation){ferry_module_init, .pipeline = "redis", .fresh = true,
                                       .conclude = redis_conclude},
                       input);
}
