/* The commands. Each writes its reply, and fails only if the connection cannot go on. */
#pragma once

#include "resp.h"

/* `args` are the words after the command's name, and their count is within the command's bounds. */
typedef int command_fn(ferry_ctx *ctx, const ferry_str *args, size_t count);

command_fn keys_get, keys_set, keys_del, keys_exists, keys_incr, keys_decr, keys_expire,
    keys_pexpire, keys_ttl, keys_pttl;

command_fn channels_subscribe, channels_unsubscribe, channels_publish;

/* The state of the handler "kv": the channels that a connection subscribes to. */
typedef struct subscriptions {
    void *tree;
    uint32_t count;
} subscriptions;

/* Reads the module's settings, and adds the state and the hook that channels need. */
void channels_prepare(ferry_module *m, ferry_hooks *hooks);

/* Whether the word is that name, in any case. The name is in lower case. */
static inline bool word_is(ferry_str word, ferry_str name) {
    if (word.len != name.len) return false;
    for (size_t i = 0; i < word.len; i++) {
        char c = word.ptr[i];
        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != name.ptr[i]) return false;
    }
    return true;
}
