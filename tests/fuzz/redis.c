/* The Redis protocol, as the module kv serves it. */
#include "tests/fuzz/conversation.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

static int byte_compare(const void *left, const void *right) {
    return memcmp(left, right, 1);
}

/* The length of the string that starts the text, such as "$1\r\nk\r\n", or else of all of it. */
static size_t string_length(ferry_str text) {
    size_t head = 1, body = 0;
    for (; head < MIN(text.len, 8) && isdigit((uint8_t)text.ptr[head]); head++)
        body = body * 10 + (size_t)(text.ptr[head] - '0');
    return MIN(head + 2 + body + 2, text.len);
}

/* What a client publishes comes back by the bus, so whether it finds the client subscribed depends
 * on where the reads end. */
static void messages_omit(buffer *heard) {
    static const char start[] = "*3\r\n$7\r\nmessage\r\n";
    for (size_t at; (at = conversation_find(heard, start)) != SIZE_MAX;) {
        ferry_str all = buffer_bytes(heard), rest = text_after(all, at + strlen(start));
        for (int i = 0; i < 2; i++) rest = text_after(rest, string_length(rest));
        memmove((char *)all.ptr + at, rest.ptr, rest.len);
        buffer_truncate(heard, at + rest.len);
    }
}

/* UNSUBSCRIBE lists channels in no order, so from there on only the bytes must be the same. */
static void redis_conclude(buffer *heard) {
    messages_omit(heard);
    size_t at = conversation_find(heard, "$11\r\nunsubscribe");
    ferry_str all = buffer_bytes(heard);
    if (at != SIZE_MAX) qsort((char *)all.ptr + at, all.len - at, 1, byte_compare);
}

void fuzz_redis(ferry_str input) {
    conversation_check(&(conversation){ferry_module_init, .pipeline = "redis", .fresh = true,
                                       .conclude = redis_conclude},
                       input);
}
