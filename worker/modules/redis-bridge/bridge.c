/* The actor: its life, its state, and what it tells the operator. */
#include "bridge.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#define ACTOR "redis-bridge"

enum { REPORT_MS = 1000, STOP_POLL_MS = 50 };

static const struct {
    const char *name, *help, *warning;
} tallies[TALLIES] = {
    [SENT] = {"sent", "Messages that Redis has taken", NULL},
    [RECEIVED] = {"received", "Messages from other servers", NULL},
    [DROPPED] = {"dropped", "Messages past max_backlog or max_message",
                 "were past max_backlog or max_message, and reached this server alone"},
    [MISSED] = {"missed", "Messages trimmed from the stream before they were read",
                "were gone from the stream before this server read them"},
    [MALFORMED] = {"malformed", "Entries that were malformed or too large",
                   "in the stream were malformed or too large, and were skipped"},
    [DISCONNECTS] = {"disconnects", "Connections to Redis that broke", NULL},
};

static ferry_metric *counters[TALLIES], *backlog_gauge;

static void bridge_report(bridge *b) {
    for (tally t = 0; t < TALLIES; t++) {
        uint64_t more = b->tallies[t] - b->reported[t];
        b->reported[t] = b->tallies[t];
        ferry_metric_add(counters[t], (int64_t)more);
        if (more && tallies[t].warning)
            ferry_log(FERRY_WARN, ACTOR ": %" PRIu64 " messages %s", more, tallies[t].warning);
    }
    ferry_metric_set(backlog_gauge, (int64_t)b->backlog.count);
}

static void metrics_register(ferry_module *m) {
    for (tally t = 0; t < TALLIES; t++) {
        char name[64];
        snprintf(name, sizeof name, "redis_bridge_%s", tallies[t].name);
        counters[t] = ferry_counter(m, name, tallies[t].help);
    }
    backlog_gauge = ferry_gauge(m, "redis_bridge_backlog", "Messages that Redis has not confirmed");
}

/* Also after a move, when the settings may be others. */
static int bridge_start(ferry_ctx *actor) {
    bridge *b = ferry_state(actor);
    if (strcmp(b->stream, settings.stream) != 0) {
        snprintf(b->stream, sizeof b->stream, "%s", settings.stream);
        b->position[0] = 0;
        b->entry_number = 0;
    }
    for (size_t i = 0; i < settings.topic_count; i++) {
        int failed = ferry_subscribe(actor, ferry_cstr(settings.topics[i]));
        if (failed) return failed;
    }
    link_connect_all(actor);
    return ferry_timer_start(actor, TIMER_REPORT, REPORT_MS, REPORT_MS);
}

static int bridge_open(ferry_ctx *actor) {
    bridge *b = ferry_state(actor);
    uint64_t random[2];
    if (getentropy(random, sizeof random)) return FERRY_EIO;
    snprintf(b->origin, sizeof b->origin, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    if (ferry_actor_was_reset(actor))
        ferry_log(FERRY_WARN, ACTOR ": its worker crashed; the backlog is lost, and reading goes "
                                    "on from the end of the stream");
    return bridge_start(actor);
}

static int bridge_message(ferry_ctx *actor, ferry_str topic, ferry_in *in) {
    bridge *b = ferry_state(actor);
    if (!settings_has_topic(topic)) { /* it had it before a reload */
        ferry_unsubscribe(actor, topic);
        return 0;
    }
    ferry_str values = ferry_peek(in) == FERRY_END ? FERRY_STR("") : ferry_get_packed(in);
    while (ferry_peek(in) != FERRY_END) values.len += ferry_get_packed(in).len;
    if (values.len > (size_t)settings.max_message ||
        backlog_add(&b->backlog, (backlog_message){topic, values}, (size_t)settings.max_backlog))
        b->tallies[DROPPED]++;
    sender_flush(actor);
    return 0;
}

static int bridge_timer(ferry_ctx *actor, uint32_t tag) {
    bridge *b = ferry_state(actor);
    if (tag == TIMER_RECONNECT) link_connect_all(actor);
    if (tag == TIMER_REPORT) bridge_report(b);
    if (tag == TIMER_STOP && (!b->backlog.count || !ferry_outbound(actor, sender_role.name)))
        ferry_close(actor);
    return 0;
}

/* The backlog is still delivered, for as long as Redis takes it. */
static int bridge_stop(ferry_ctx *actor) {
    return ferry_timer_start(actor, TIMER_STOP, STOP_POLL_MS, STOP_POLL_MS);
}

static void bridge_close(ferry_ctx *actor) {
    bridge *b = ferry_state(actor);
    bridge_report(b);
    if (b->backlog.count)
        ferry_log(FERRY_WARN, ACTOR ": stopping with %" PRIu64 " messages that Redis has not taken",
                  b->backlog.count);
}

static int bridge_save(const void *state, ferry_out *out, uint32_t version) {
    const bridge *b = state;
    ferry_put_str(out, ferry_cstr(b->origin));
    ferry_put_str(out, ferry_cstr(b->stream));
    ferry_put_str(out, ferry_cstr(b->position));
    ferry_put_uint(out, b->entry_number);
    for (tally t = 0; t < TALLIES; t++) {
        ferry_put_uint(out, b->tallies[t]);
        ferry_put_uint(out, b->reported[t]);
    }
    return backlog_save(&b->backlog, out);
}

static void text_restore(char *into, size_t size, ferry_in *in) {
    ferry_str text = ferry_get_str(in);
    snprintf(into, size, "%.*s", (int)text.len, text.ptr);
}

static int bridge_restore(void *state, ferry_in *in, uint32_t version) {
    bridge *b = state;
    text_restore(b->origin, sizeof b->origin, in);
    text_restore(b->stream, sizeof b->stream, in);
    text_restore(b->position, sizeof b->position, in);
    b->entry_number = ferry_get_u64(in);
    for (tally t = 0; t < TALLIES; t++) {
        b->tallies[t] = ferry_get_u64(in);
        b->reported[t] = ferry_get_u64(in);
    }
    int failed = backlog_restore(&b->backlog, in);
    return failed ? failed : ferry_end(in);
}

static void bridge_release(void *state) {
    backlog_free(&((bridge *)state)->backlog);
    ferry_metric_set(backlog_gauge, 0);
}

static int status_tell(ferry_call *call) {
    ferry_ctx *actor = ferry_find(ferry_call_ctx(call), ACTOR);
    const bridge *b = ferry_state(actor);
    ferry_out *out = ferry_reply(call);
    if (!b) return FERRY_EROLE;
    ferry_put_map(out, TALLIES + 2);
    for (tally t = 0; t < TALLIES; t++) {
        ferry_put_str(out, ferry_cstr(tallies[t].name));
        ferry_put_uint(out, b->tallies[t]);
    }
    ferry_put_str(out, FERRY_STR("backlog"));
    ferry_put_uint(out, b->backlog.count);
    ferry_put_str(out, FERRY_STR("connected"));
    return ferry_put_bool(out, b->position[0] && link_find(actor, &sender_role) &&
                                   link_find(actor, &receiver_role));
}

static int status_ask(ferry_call *call) {
    ferry_future status = ferry_actor_ask(ACTOR, FERRY_STR(""), "redis-bridge-status", NULL);
    return ferry_await(call, status, NULL, NULL);
}

FERRY_MODULE(m) {
    if (settings_read(m)) return FERRY_EFAILED;
    metrics_register(m);
    link_register(m);
    FERRY_ACTOR(m, ACTOR, 0, .open = bridge_open, .moved = bridge_start, .message = bridge_message,
                .timer = bridge_timer, .stop = bridge_stop, .close = bridge_close,
                .state = {.size = sizeof(bridge),
                          .version = 1,
                          .save = bridge_save,
                          .restore = bridge_restore,
                          .release = bridge_release});
    ferry_task(m, "redis-bridge-status", status_tell, NULL);
    ferry_method(m, "redis_bridge_status", status_ask, NULL);
    return ferry_actor_singleton(m, ACTOR, "");
}
