/* The chaos run's service. It journals which process holds each connection and actor, and runs each
 * task, so that a loss can be traced to a kill. The setting `bug` plants a fault to be found. */
#include "testing.h"

#include <inttypes.h>
#include <time.h>

#define TOPIC FERRY_STR("chaos")

typedef struct tally {
    uint64_t id, count;
} tally;

static int journal;
static const char *bug;

static void journal_add(const char *event, uint64_t id) {
    if (dprintf(journal, "%s %d %" PRIu64 "\n", event, getpid(), id) < 0) abort();
}

static bool bug_strikes(const char *name, uint64_t number) {
    return number % 3 == 2 && !strcmp(bug, name);
}

static uint64_t number_parse(ferry_str text) {
    uint64_t number = 0;
    for (size_t i = 0; i < text.len; i++) number = number * 10 + (uint64_t)(text.ptr[i] - '0');
    return number;
}

static int tally_save(const void *state, ferry_out *out, uint32_t version) {
    const tally *t = state;
    ferry_put_uint(out, t->id);
    return ferry_put_uint(out, strcmp(bug, "state") ? t->count : 0);
}

static int tally_restore(void *state, ferry_in *in, uint32_t version) {
    tally *t = state;
    t->id = ferry_get_u64(in);
    t->count = ferry_get_u64(in);
    journal_add("hold", t->id);
    if (!*bug) usleep(8000); /* so that faults often fall in the middle of a move */
    return strcmp(bug, "refuse") ? ferry_end(in) : FERRY_EFAILED;
}

static void tally_release(void *state) {
    journal_add("free", ((tally *)state)->id);
}

static uint64_t tally_next(tally *t, uint64_t id) {
    if (!t->id) journal_add("hold", t->id = id);
    return ++t->count;
}

static int count(ferry_call *call) {
    uint64_t id = ferry_get_u64(ferry_args(call));
    uint64_t counted = tally_next(ferry_call_state(call, "tally"), id);
    if (bug_strikes("mute", counted)) ferry_pause(ferry_call_ctx(call));
    if (bug_strikes("close", counted)) ferry_abort(ferry_call_ctx(call));
    return ferry_put_uint(ferry_reply(call), counted);
}

static int publish(ferry_str text) {
    ferry_out *value = ferry_pack();
    ferry_put_str(value, text);
    return ferry_publish(TOPIC, value);
}

/* Publishes each argument. */
static int say(ferry_call *call) {
    ferry_str first = ferry_get_str(ferry_args(call)), second = ferry_get_str(ferry_args(call));
    bool swapped = !strcmp(bug, "reorder");
    if (!strcmp(bug, "repeat")) publish(first);
    int code = strcmp(bug, "gap") ? publish(swapped ? second : first) : 0;
    return code ? code : publish(swapped ? first : second);
}

static int job_run(ferry_call *call) {
    uint64_t id = ferry_get_u64(ferry_args(call));
    ferry_handle caller = ferry_get_u64(ferry_args(call));
    journal_add("run", id);
    if (bug_strikes("lost", id)) return FERRY_ELOST;
    usleep(id % 16 * 1000);
    ferry_out *values = ferry_pack();
    ferry_put_uint(values, id);
    if (caller && !bug_strikes("unsent", id)) ferry_send_notification(caller, "ran", values);
    return ferry_put_uint(ferry_reply(call), id);
}

static ferry_future job_submit(uint64_t id, ferry_handle caller) {
    ferry_out *args = ferry_pack();
    ferry_put_uint(args, id);
    ferry_put_uint(args, caller);
    if (bug_strikes("rerun", id)) ferry_post("job", args);
    return ferry_submit("job", args);
}

static int job(ferry_call *call) {
    uint64_t id = ferry_get_u64(ferry_args(call));
    return ferry_await(call, job_submit(id, ferry_handle_of(ferry_call_ctx(call))), NULL, NULL);
}

/* Each life of a room is named by the time of its first visit. */
static int room_visit(ferry_call *call) {
    tally *t = ferry_state(ferry_call_ctx(call));
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    tally_next(t, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
    if (bug_strikes("reset", t->count)) ferry_close(ferry_call_ctx(call));
    ferry_put_array(ferry_reply(call), 2);
    ferry_put_uint(ferry_reply(call), t->id);
    return ferry_put_uint(ferry_reply(call), t->count);
}

static int enter(ferry_call *call) {
    ferry_str room = ferry_get_str(ferry_args(call));
    return ferry_await(call, ferry_actor_ask("room", room, "room-visit", NULL), NULL, NULL);
}

static int bump(ferry_call *call) {
    int64_t sum;
    int code = ferry_table_increment(TOPIC, 1, 0, &sum);
    if (!code && bug_strikes("table", (uint64_t)sum)) ferry_table_increment(TOPIC, 1, 0, NULL);
    return code ? code : ferry_put_int(ferry_reply(call), sum);
}

static int web_count(ferry_call *call) {
    uint64_t id = number_parse(ferry_http_param(call, "id"));
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64 " ", tally_next(ferry_call_state(call, "tally"), id));
    ferry_append(ferry_reply(call), ferry_cstr(text));
    return ferry_append(ferry_reply(call), ferry_http_body(call));
}

static int web_job_ended(ferry_call *call) {
    int code = ferry_in_error(ferry_args(call));
    return ferry_append(ferry_reply(call), ferry_cstr(code ? ferry_error_name(code) : "done"));
}

static int web_job(ferry_call *call) {
    uint64_t id = number_parse(ferry_http_param(call, "id"));
    return ferry_await(call, job_submit(id, 0), web_job_ended, NULL);
}

static int socket_join(ferry_call *call) {
    ferry_ctx *ctx = ferry_websocket_accept(call, "tally-socket");
    return ctx ? ferry_websocket_subscribe(ctx, TOPIC) : 0;
}

static int socket_read(ferry_ctx *ctx, ferry_msg *msg) {
    uint64_t id;
    if (!line_is(msg, "count", &id)) return publish(ferry_msg_bytes(msg));
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, tally_next(ferry_state(ctx), id));
    return ferry_write(ctx, ferry_cstr(text));
}

static int start(ferry_role role, void *path) {
    journal = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (journal < 0) return FERRY_EIO;
    journal_add("start", role);
    return 0;
}

FERRY_MODULE(m) {
    bug = ferry_setting(m, "bug", "");
    ferry_on_start(m, start, (void *)ferry_setting(m, "journal", ""));
    ferry_state_spec state = {.size = sizeof(tally),
                              .version = 1,
                              .save = tally_save,
                              .restore = tally_restore,
                              .release = tally_release};
    FERRY_HANDLER(m, "tally", .state = state);
    FERRY_HANDLER(m, "tally-socket", .state = state, .read = socket_read);
    FERRY_ACTOR(m, "room", 0, .state = state);
    ferry_task(m, "room-visit", room_visit, NULL);
    ferry_task(m, "job", job_run, NULL);
    ferry_method(m, "tally", count, NULL);
    ferry_method(m, "say", say, NULL);
    ferry_method(m, "run", job, NULL);
    ferry_method(m, "enter", enter, NULL);
    ferry_method(m, "bump", bump, NULL);
    ferry_route(m, "POST /tally/{id}", web_count, NULL);
    ferry_route(m, "GET /run/{id}", web_job, NULL);
    return ferry_route(m, "GET /socket", socket_join, NULL);
}
