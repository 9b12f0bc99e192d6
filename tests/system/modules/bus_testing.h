/* What the modules that use the bus share. */
#pragma once

#include "testing.h"

/* The arguments that are still unread. */
static inline ferry_out *rest_of(ferry_in *args) {
    ferry_out *rest = ferry_pack();
    while (ferry_peek(args) != FERRY_END) ferry_copy(rest, args);
    return rest;
}

typedef struct name {
    char text[64];
} name;

static inline name name_read(ferry_in *args) {
    name read;
    ferry_str given = ferry_get_str(args);
    snprintf(read.text, sizeof read.text, "%.*s", (int)given.len, given.ptr);
    return read;
}

/* Registers a method, and as "far_NAME" the same in a task worker. */
static inline void method_and_twin(ferry_module *m, const char *method, ferry_fn *fn) {
    name far;
    snprintf(far.text, sizeof far.text, "far_%s", method);
    ferry_method(m, method, fn, NULL);
    ferry_blocking_method(m, far.text, fn, NULL);
}

/* The state of every handler here: numbered messages from a few senders, checked as they come. */
enum { SENDERS = 8 };

typedef struct ledger {
    uint64_t count, delay_us, faults, last[SENDERS];
} ledger;

static inline int ledger_save(const void *state, ferry_out *out, uint32_t version) {
    const ledger *l = state;
    ferry_put_uint(out, l->count);
    ferry_put_uint(out, l->delay_us);
    for (size_t i = 0; i < SENDERS; i++) ferry_put_uint(out, l->last[i]);
    return ferry_put_uint(out, l->faults);
}

static inline int ledger_restore(void *state, ferry_in *in, uint32_t version) {
    ledger *l = state;
    l->count = ferry_get_u64(in);
    l->delay_us = ferry_get_u64(in);
    for (size_t i = 0; i < SENDERS; i++) l->last[i] = ferry_get_u64(in);
    l->faults = ferry_get_u64(in);
    return ferry_end(in);
}

#define LEDGER_STATE                                                                               \
    { .size = sizeof(ledger), .version = 1, .save = ledger_save, .restore = ledger_restore }

static inline int ledger_enter(ledger *l, ferry_in *values) {
    uint64_t *last = &l->last[ferry_get_u32(values) % SENDERS];
    l->faults += ferry_get_u64(values) != ++*last;
    if (l->delay_us) usleep((useconds_t)l->delay_us);
    return ferry_in_error(values);
}

static inline int ledger_message(ferry_ctx *ctx, ferry_str topic, ferry_in *values) {
    return ledger_enter(ferry_state(ctx), values);
}

/* Replies with the last number from the sender that the call names. */
static inline int ledger_report(const ledger *l, ferry_call *call) {
    if (l->faults) return ferry_fail(call, FERRY_EFAILED, "a gap, a repeat or a reordering");
    return ferry_put_uint(ferry_reply(call), l->last[ferry_get_u32(ferry_args(call)) % SENDERS]);
}

static inline ferry_out *numbered(uint32_t sender, uint64_t number, uint32_t padding) {
    static char zeros[1 << 20];
    ferry_out *values = ferry_pack();
    ferry_put_uint(values, sender);
    ferry_put_uint(values, number);
    ferry_put_bin(values, (ferry_str){zeros, padding < sizeof zeros ? padding : sizeof zeros});
    return values;
}

/* Reads (sender, padding, count or gate), and sends numbered messages: so many, or until the gate
 * opens. Replies with how many. */
static inline int stream_run(ferry_call *call, int (*send)(const void *to, const ferry_out *values),
                             const void *to) {
    ferry_in *args = ferry_args(call);
    uint32_t sender = ferry_get_u32(args), padding = ferry_get_u32(args);
    uint64_t most = ferry_peek(args) == FERRY_INT ? ferry_get_u64(args) : UINT64_MAX, sent = 0;
    ferry_str gate = most == UINT64_MAX ? ferry_get_str(args) : FERRY_STR("");
    int code = ferry_end(args);
    if (gate.len) gate_arrive(gate);
    while (!code && sent < most && !(gate.len && sent % 64 == 0 && gate_is_open(gate)))
        code = send(to, numbered(sender, ++sent, padding));
    return code ? code : ferry_put_uint(ferry_reply(call), sent);
}
