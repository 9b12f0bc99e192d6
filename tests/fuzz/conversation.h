/* Checks that what a protocol says depends on neither how its input is split nor where reloads
 * fall.
 *
 * An input is a plan, a space, and the bytes that the client sends. The plan repeats, and each of
 * its bytes is one read: the low four bits are its length less one, 0x80 makes it 16 times as long,
 * and with 0x40 a reload follows. So "0" trickles, and "3C" reloads after every eighth byte. */
#pragma once

#include "tests/fuzz/fuzz.h"

typedef struct conversation {
    int (*init)(ferry_module *m);
    const char *setting, *pipeline;
    const char *greeting; /* sent whole, before the input */
    bool fresh;           /* each play needs a harness of its own */
    bool may_hold;        /* pending futures may refuse a reload */

    /* Runs when the client has ended. It removes what may differ, and adds what the module saw. */
    void (*conclude)(buffer *heard);
} conversation;

void conversation_check(const conversation *c, ferry_str input);

/* Where the text starts, or SIZE_MAX. */
size_t conversation_find(const buffer *heard, const char *text);

/* Of two faults in one message, the reads decide which is seen first. This ends what was heard
 * where one of the refusals starts, and `before` bytes earlier. NULL ends the list. */
void conversation_merge_refusals(buffer *heard, size_t before, const char *const *refusals);

/* Removes each `start`, with the `after` bytes that follow it. */
void conversation_omit(buffer *heard, const char *start, size_t after);

static inline void conversation_add(buffer *heard, ferry_str bytes) {
    MUST(buffer_append(heard, bytes.ptr, bytes.len) == 0);
}
