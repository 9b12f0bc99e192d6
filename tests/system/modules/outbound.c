/* Outbound connections and the RPC client, driven over RPC. A method's first argument says who owns
 * the connection: "connection", "worker", or anything else for the actor of that key. */
#include "testing.h"

typedef struct text {
    char at[1024];
} text;

static text text_get(ferry_in *in) {
    text t;
    ferry_str given = ferry_get_str(in);
    snprintf(t.at, sizeof t.at, "%.*s", (int)given.len, given.ptr);
    return t;
}

static ferry_out *rest_of(ferry_in *in) {
    ferry_out *out = ferry_pack();
    while (ferry_peek(in) != FERRY_END) ferry_copy(out, in);
    return out;
}

/* These run as the owner. The arguments go on after the owner's name. */

static ferry_ctx *owner_of(ferry_call *call) {
    ferry_str who = ferry_get_str(ferry_args(call));
    if (ferry_str_equal(who, FERRY_STR("worker"))) return NULL;
    if (!ferry_str_equal(who, FERRY_STR("connection"))) return ferry_call_ctx(call);
    ferry_call_state(call, "outbound-owner");
    return ferry_find(ferry_call_ctx(call), "outbound-owner");
}

static ferry_ctx *named(ferry_call *call) {
    ferry_ctx *owner = owner_of(call);
    return ferry_outbound(owner, text_get(ferry_args(call)).at);
}

static ferry_future connect_as_told(ferry_call *call, ferry_ctx **made) {
    ferry_ctx *owner = owner_of(call);
    text name = text_get(ferry_args(call)), url = text_get(ferry_args(call));
    ferry_future connected = ferry_connect(owner, name.at, url.at);
    *made = ferry_outbound(owner, name.at);
    return connected;
}

/* connect(owner, name, url[, timeout]) */
static int connect_(ferry_call *call) {
    ferry_ctx *made;
    ferry_future connected = connect_as_told(call, &made);
    if (ferry_peek(ferry_args(call)) == FERRY_INT)
        ferry_timeout(connected, ferry_get_u64(ferry_args(call)));
    return ferry_await(call, connected, NULL, NULL);
}

static ferry_future call_as_told(ferry_ctx *ctx, ferry_in *args) {
    text method = text_get(args);
    return ferry_rpc_call(ctx, method.at, rest_of(args));
}

/* ask(owner, name, method, argument...) */
static int ask(ferry_call *call) {
    return ferry_await(call, call_as_told(named(call), ferry_args(call)), NULL, NULL);
}

/* ask_within(owner, name, timeout, method, argument...) */
static int ask_within(ferry_call *call) {
    ferry_ctx *ctx = named(call);
    uint64_t timeout = ferry_get_u64(ferry_args(call));
    return ferry_await(call, ferry_timeout(call_as_told(ctx, ferry_args(call)), timeout), NULL,
                       NULL);
}

/* ask_at(owner, name, url, method, argument...), which does not wait for the connection */
static int ask_at(ferry_call *call) {
    ferry_ctx *made;
    connect_as_told(call, &made);
    return ferry_await(call, call_as_told(made, ferry_args(call)), NULL, NULL);
}

/* drop_off(owner, name, url, bytes) writes and closes, without waiting for the connection */
static int drop_off(ferry_call *call) {
    ferry_ctx *made;
    connect_as_told(call, &made);
    int failed = ferry_write(made, ferry_get_str(ferry_args(call)));
    ferry_close(made);
    return failed;
}

/* fill(owner, name, size) */
static int fill(ferry_call *call) {
    ferry_ctx *ctx = named(call);
    return pattern_write(ctx, ferry_get_u64(ferry_args(call)));
}

/* describe(owner, name) gives nil, or [address, port, TLS version, pid] */
static int describe(ferry_call *call) {
    ferry_ctx *ctx = named(call);
    ferry_out *out = ferry_reply(call);
    if (!ctx) return 0;
    ferry_put_array(out, 4);
    ferry_put_str(out, ferry_cstr(ferry_peer_address(ctx)));
    ferry_put_uint(out, ferry_peer_port(ctx));
    ferry_put_str(out, ferry_cstr(ferry_tls_info(ctx, "version")));
    return ferry_put_int(out, getpid());
}

static const struct command {
    const char *name;
    ferry_fn *fn;
} commands[] = {{"connect", connect_}, {"ask", ask},           {"ask_within", ask_within},
                {"ask_at", ask_at},    {"drop_off", drop_off}, {"fill", fill},
                {"describe", describe}};

static int route(ferry_call *call) {
    const struct command *command = ferry_call_arg(call);
    ferry_out *args = rest_of(ferry_args(call));
    ferry_str owner = ferry_get_str(ferry_unpack(ferry_out_bytes(args)));
    bool local = ferry_str_equal(owner, FERRY_STR("connection")) ||
                 ferry_str_equal(owner, FERRY_STR("worker"));
    ferry_future done = local
                            ? ferry_ask(ferry_handle_of(ferry_call_ctx(call)), command->name, args)
                            : ferry_actor_ask("outbound-actor", owner, command->name, args);
    return ferry_await(call, done, NULL, NULL);
}

/* ask_blocking(url, method, argument...) */
static int ask_blocking(ferry_call *call) {
    ferry_connect(NULL, "task", text_get(ferry_args(call)).at);
    ferry_future answer = call_as_told(ferry_outbound(NULL, "task"), ferry_args(call));
    int failed = ferry_wait(answer);
    return failed ? ferry_fail(call, failed, ferry_cause(answer))
                  : ferry_copy(ferry_reply(call), ferry_result(answer));
}

static int owner_hear(ferry_ctx *ctx, ferry_str method, ferry_in *values) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)method.len, method.ptr);
    return ferry_notify(ctx, name, rest_of(values));
}

/* Each notification starts a task, so under a steady feed the actor is always pinned. */
static int actor_hear(ferry_ctx *ctx, ferry_str method, ferry_in *values) {
    ferry_sleep(20);
    return ferry_publish(FERRY_STR("heard"), rest_of(values));
}

static int line_publish(ferry_ctx *ctx, ferry_msg *line) {
    ferry_out *values = ferry_pack();
    ferry_put_str(values, ferry_msg_bytes(line));
    return ferry_publish(FERRY_STR("heard"), values);
}

static int start(ferry_role role, void *url) {
    if (url && role == FERRY_IO_WORKER) ferry_connect(NULL, "start", url);
    return 0;
}

FERRY_MODULE(m) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        ferry_task(m, commands[i].name, commands[i].fn, NULL);
        ferry_method(m, commands[i].name, route, (void *)&commands[i]);
    }
    ferry_blocking_method(m, "ask_blocking", ask_blocking, NULL);
    ferry_on_start(m, start, (void *)ferry_setting(m, "start", NULL));
    if (ferry_setting_bool(m, "owner", true))
        FERRY_HANDLER(m, "outbound-owner", .message = owner_hear);
    FERRY_ACTOR(m, "outbound-actor", 0, .message = actor_hear);
    FERRY_HANDLER(m, "outbound-line", .read = line_publish);
    ferry_pipeline(m, "feed", "lines outbound-line");
    FERRY_HANDLER(m, "outbound-stays", .state = {.size = 1, .flags = FERRY_STATE_STAYS});
    return ferry_pipeline(m, "staying", "rpc-client outbound-stays");
}
