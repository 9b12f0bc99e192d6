/* Routes, guards, streams and WebSockets for the HTTP tests, which also compile it into the
 * harness. */
#include "testing.h"

#include <inttypes.h>

static uint64_t number_of(ferry_str text) {
    uint64_t number = 0;
    for (size_t i = 0; i < text.len && text.ptr[i] >= '0' && text.ptr[i] <= '9'; i++)
        number = number * 10 + (uint64_t)(text.ptr[i] - '0');
    return number;
}

static void put_line(ferry_call *call, const char *label, ferry_str value) {
    if (!value.ptr) return;
    ferry_append(ferry_reply(call), ferry_cstr(label));
    ferry_append(ferry_reply(call), FERRY_STR("="));
    ferry_append(ferry_reply(call), value);
    ferry_append(ferry_reply(call), FERRY_STR("\n"));
}

/* Says what it sees of the request, one line for each part that is there. */
static int inspect(ferry_call *call) {
    put_line(call, "route", ferry_cstr(ferry_call_arg(call)));
    put_line(call, "method", ferry_http_method(call));
    put_line(call, "path", ferry_http_path(call));
    put_line(call, "id", ferry_http_param(call, "id"));
    put_line(call, "rest", ferry_http_param(call, "rest"));
    put_line(call, "q", ferry_http_query(call, "q"));
    put_line(call, "f", ferry_http_form(call, "f"));
    put_line(call, "host", ferry_http_header(call, "host"));
    put_line(call, "cookie", ferry_http_cookie(call, "c"));
    put_line(call, "user", ferry_http_note(call, "user"));
    put_line(call, "peer", ferry_cstr(ferry_http_peer_address(call)));
    put_line(call, "body", ferry_http_body(call));
    put_line(call, "role", ferry_cstr(ferry_worker_role() == FERRY_IO_WORKER ? "io" : "task"));
    ferry_str name, value;
    for (size_t cursor = 0; ferry_http_next_header(call, &cursor, &name, &value);)
        if (ferry_str_equal(name, FERRY_STR("X-Each"))) put_line(call, "each", value);
    return ferry_http_set_header(call, "X-Seen", FERRY_STR("yes"));
}

static int inspect_later(ferry_call *call) {
    return ferry_await(call, ferry_sleep(0), inspect, ferry_call_arg(call));
}

static int echo(ferry_call *call) {
    return ferry_append(ferry_reply(call), ferry_http_body(call));
}

static int generation(ferry_call *call) {
    char text[16];
    snprintf(text, sizeof text, "%u", ferry_generation());
    return ferry_append(ferry_reply(call), ferry_cstr(text));
}

/* Does what the query says: a fault or a gate, a header, a status, a failure. */
static int obey(ferry_call *call) {
    ferry_str name = ferry_http_query(call, "name"), status = ferry_http_query(call, "status");
    char text[64];
    int code = fault_raise(ferry_http_query(call, "fault"));
    snprintf(text, sizeof text, "%.*s", (int)name.len, name.len ? name.ptr : "");
    if (name.ptr) ferry_http_set_header(call, text, ferry_http_query(call, "value"));
    if (status.ptr) ferry_http_set_status(call, (int)number_of(status));
    if (!code) code = -(int)number_of(ferry_http_query(call, "code"));
    if (code) return ferry_fail(call, code, "the private cause");
    return ferry_append(ferry_reply(call), FERRY_STR("done"));
}

static int until_cancelled(ferry_call *call) {
    while (!ferry_is_cancelled(call)) usleep(1000);
    return FERRY_ETIMEOUT;
}

/* Waits at the gate unless it is "", and gives the word. */
static int word_task(ferry_call *call) {
    fault_raise(ferry_get_str(ferry_args(call)));
    return ferry_copy(ferry_reply(call), ferry_args(call));
}

static ferry_future word_submit(ferry_call *call, ferry_str word) {
    ferry_out *args = ferry_pack();
    ferry_put_str(args, ferry_http_query(call, "gate"));
    ferry_put_str(args, word);
    return ferry_submit("web-word", args);
}

static int word_await(ferry_call *call) {
    return ferry_await(call, word_submit(call, ferry_http_param(call, "word")), NULL, NULL);
}

static int login_decide(ferry_call *call) {
    ferry_str user = ferry_get_str(ferry_args(call));
    if (ferry_end(ferry_args(call))) return ferry_in_error(ferry_args(call));
    if (!user.len) return ferry_http_respond(call, 401, NULL, FERRY_STR("who?"));
    ferry_http_set_note(call, "user", user);
    ferry_http_set_header(call, "X-Guard", FERRY_STR("login"));
    return ferry_http_pass(call);
}

static int login(ferry_call *call) {
    ferry_future user = word_submit(call, ferry_http_header(call, "Authorization"));
    return ferry_await(call, user, login_decide, NULL);
}

static int owner_only(ferry_call *call) {
    ferry_str user = ferry_http_note(call, "user");
    return user.ptr && ferry_str_equal(ferry_http_param(call, "owner"), user)
               ? ferry_http_pass(call)
               : 0;
}

/* The state of the handlers below: how far they are, and where they are going. */
typedef struct progress {
    uint64_t done, goal;
} progress;

static int progress_save(const void *state, ferry_out *out, uint32_t version) {
    const progress *p = state;
    ferry_put_uint(out, p->done);
    return ferry_put_uint(out, p->goal);
}

static int progress_restore(void *state, ferry_in *in, uint32_t version) {
    progress *p = state;
    p->done = ferry_get_u64(in);
    p->goal = ferry_get_u64(in);
    return ferry_end(in);
}

#define PROGRESS                                                                                   \
    .state = {.size = sizeof(progress),                                                            \
              .version = 1,                                                                        \
              .save = progress_save,                                                               \
              .restore = progress_restore}

static int download_pump(ferry_ctx *ctx, bool writable) {
    progress *p = ferry_state(ctx);
    while (p->done < p->goal && ferry_is_writable(ctx)) {
        uint64_t size = p->goal - p->done < PATTERN_BLOCK ? p->goal - p->done : PATTERN_BLOCK;
        p->done += size;
        if (pattern_write(ctx, size)) return FERRY_EFAILED;
    }
    return p->done == p->goal ? ferry_http_end(ctx) : 0;
}

static int download_open(ferry_ctx *ctx) {
    progress *p = ferry_state(ctx);
    p->goal = number_of(ferry_http_param(ferry_http_request(ctx), "size"));
    return download_pump(ctx, true);
}

static int download(ferry_call *call) {
    ferry_str stated = ferry_http_query(call, "length");
    ferry_http_stream(call, "web-download", stated.ptr ? (int64_t)number_of(stated) : -1);
    return ferry_http_query(call, "fail").ptr ? FERRY_EFAILED : 0;
}

/* Checks the pattern, rests after each piece if the query says so, and refuses past its `most`. */
static int upload_read(ferry_ctx *ctx, ferry_msg *msg) {
    progress *p = ferry_state(ctx);
    ferry_call *request = ferry_http_request(ctx);
    ferry_str piece = ferry_msg_bytes(msg), most = ferry_http_query(request, "most");
    for (size_t i = 0; i < piece.len; i++)
        if ((uint8_t)piece.ptr[i] != p->done++ % PATTERN_PERIOD) return FERRY_EFAILED;
    if (most.ptr && p->done > number_of(most))
        return ferry_http_respond(request, 413, NULL, FERRY_STR("enough"));
    if (!ferry_http_query(request, "rest").ptr) return 0;
    ferry_pause(ctx);
    return ferry_timer_start(ctx, 0, number_of(ferry_http_query(request, "rest")), 0);
}

static int upload_rested(ferry_ctx *ctx, uint32_t tag) {
    ferry_resume(ctx);
    return 0;
}

static int upload_done(ferry_call *call) {
    const progress *p = ferry_call_state(call, "web-upload");
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, p->done);
    return ferry_append(ferry_reply(call), ferry_cstr(text));
}

static int events(ferry_call *call) {
    ferry_http_events(call, ferry_http_param(call, "topic"));
    ferry_http_events(call, FERRY_STR("everyone"));
    return 0;
}

static int publish(ferry_call *call) {
    ferry_out *values = ferry_pack();
    ferry_put_str(values, ferry_http_body(call));
    ferry_put_str(values, ferry_http_query(call, "event"));
    ferry_put_str(values, ferry_http_query(call, "id"));
    return ferry_publish(ferry_http_param(call, "topic"), values);
}

static int write_back(ferry_ctx *ctx, ferry_msg *msg) {
    return ferry_write_msg(ctx, msg);
}

/* Obeys a few words, and answers any other message with its number, itself and the generation. */
static int socket_read(ferry_ctx *ctx, ferry_msg *msg) {
    progress *p = ferry_state(ctx);
    ferry_str text = ferry_msg_bytes(msg);
    uint64_t number;
    if (line_is(msg, "fail", &number)) return FERRY_EFAILED;
    if (line_is(msg, "close", &number)) return ferry_websocket_close(ctx, (int)number, "asked");
    if (line_is(msg, "send", &number)) return ferry_send(number, FERRY_STR("through the handle"));
    if (line_is(msg, "end", &number)) return ferry_send_close(number);
    if (line_is(msg, "binary", &number)) return ferry_websocket_set_kind(ctx, FERRY_BINARY);
    if (line_is(msg, "junk", &number))
        return ferry_write(ctx, ferry_cstr(ferry_error_name(ferry_write(ctx, FERRY_STR("\xff")))));
    char answer[256];
    snprintf(answer, sizeof answer, "%" PRIu64 " %.*s %u", ++p->done, (int)text.len, text.ptr,
             ferry_generation());
    if (line_is(msg, "handle", &number))
        snprintf(answer, sizeof answer, "%" PRIu64, ferry_handle_of(ctx));
    return ferry_write(ctx, ferry_cstr(answer));
}

static void socket_close(ferry_ctx *ctx) {
    ferry_str reason;
    int code = ferry_websocket_close_code(ctx, &reason);
    if (((progress *)ferry_state(ctx))->goal)
        ferry_log(FERRY_INFO, "socket closed: %d [%.*s]", code, (int)reason.len, reason.ptr);
}

static int socket_accept(ferry_call *call) {
    if (!ferry_websocket_protocol(call, "v2")) ferry_websocket_protocol(call, "v1");
    ferry_websocket_allow_origin(call, "https://friend.example");
    progress *p = ferry_state(ferry_websocket_accept(call, "web-socket"));
    if (p) p->goal = ferry_http_query(call, "log").ptr != NULL;
    return 0;
}

static int socket_decide(ferry_call *call) {
    bool welcome = ferry_str_equal(ferry_get_str(ferry_args(call)), FERRY_STR("yes"));
    return welcome ? socket_accept(call) : ferry_http_set_status(call, 401);
}

static int socket_ask(ferry_call *call) {
    return ferry_await(call, word_submit(call, ferry_http_param(call, "word")), socket_decide,
                       NULL);
}

static int socket_rpc(ferry_call *call) {
    ferry_websocket_set_kind(ferry_websocket_accept(call, "rpc"), FERRY_BINARY);
    return 0;
}

static void inspections_register(ferry_module *m) {
    static const char *const patterns[] = {
        "GET /users/{id}",   "DELETE /users/{id}", "POST /users/me",
        "/users/{id}/posts", "GET /users/me/x",    "GET /files/{rest...}",
        "/inspect",          "/private/{rest...}", "GET /a b/\xc3\xa9"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        ferry_route(m, patterns[i], inspect, (void *)patterns[i]);
    ferry_route(m, "/later/{id}", inspect_later, "later");
    ferry_blocking_route(m, "/blocking/{id}", inspect, "blocking");
    ferry_blocking_route(m, "/blocking-later/{id}", inspect_later, "blocking-later");
    ferry_blocking_route(m, "/private/blocking", inspect, "blocking");
    ferry_guard(m, "/private", login, NULL);
    ferry_guard(m, "GET /private/homes/{owner}", owner_only, NULL);
    ferry_guard(m, "/files/secret", owner_only, NULL);
}

FERRY_MODULE(m) {
    inspections_register(m);
    ferry_route(m, "/echo", echo, NULL);
    ferry_route(m, "/private/echo", echo, NULL);
    ferry_blocking_route(m, "/blocking-echo", echo, NULL);
    ferry_route(m, "/generation", generation, NULL);
    ferry_route(m, "/obey", obey, NULL);
    ferry_blocking_route(m, "/blocking-obey", obey, NULL);
    ferry_blocking_route(m, "/until-cancelled", until_cancelled, NULL);
    ferry_task(m, "web-word", word_task, NULL);
    ferry_route(m, "/word/{word}", word_await, NULL);

    FERRY_HANDLER(m, "web-download", PROGRESS, .open = download_open, .writable = download_pump);
    ferry_route(m, "GET /download/{size}", download, NULL);
    FERRY_HANDLER(m, "web-upload", PROGRESS, .read = upload_read, .timer = upload_rested);
    ferry_upload_route(m, "PUT /upload", "web-upload", upload_done, NULL);
    ferry_route(m, "GET /stream/{topic}", events, NULL);
    ferry_route(m, "POST /stream/{topic}", publish, NULL);

    FERRY_HANDLER(m, "web-echo", .read = write_back);
    ferry_websocket_route(m, "GET /socket/echo", "web-echo");
    FERRY_HANDLER(m, "web-socket", PROGRESS, .read = socket_read, .close = socket_close);
    ferry_route(m, "GET /socket", socket_accept, NULL);
    ferry_route(m, "GET /socket/ask/{word}", socket_ask, NULL);
    ferry_route(m, "GET /socket/rpc", socket_rpc, NULL);

    FERRY_HANDLER(m, "web-front", .write = write_back);
    return ferry_pipeline(m, "fronted", "web-front http");
}
