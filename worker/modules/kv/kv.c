/* A small Redis-protocol server, and the worked example of a custom protocol. The pipeline is two
 * handlers: "resp" turns bytes into requests, and "kv" runs them. Keys live in the shared table and
 * channels are topics, so every worker serves the same data, and a reload loses none of it. */
#include "commands.h"

#include <stdio.h>

static bool is_subscribed(ferry_ctx *ctx) {
    return ((const subscriptions *)ferry_state(ctx))->count;
}

static int ping(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    if (!is_subscribed(ctx))
        return count ? resp_string(ctx, args[0]) : ferry_write(ctx, FERRY_STR("+PONG\r\n"));
    resp_array(ctx, 2);
    resp_string(ctx, FERRY_STR("pong"));
    return resp_string(ctx, count ? args[0] : FERRY_STR(""));
}

static int echo(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return resp_string(ctx, args[0]);
}

static int quit(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    resp_ok(ctx);
    ferry_close(ctx);
    return 0;
}

/* Clients ask whether the data is kept on disk. It is not. */
static int config(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    if (!word_is(args[0], FERRY_STR("get")))
        return resp_error(ctx, "ERR unknown subcommand '%.*s'", RESP_QUOTE(args[0]));
    bool save = word_is(args[1], FERRY_STR("save"));
    if (!save && !word_is(args[1], FERRY_STR("appendonly"))) return resp_array(ctx, 0);
    resp_array(ctx, 2);
    resp_string(ctx, args[1]);
    return resp_string(ctx, save ? FERRY_STR("") : FERRY_STR("no"));
}

/* A web page can make a browser post to this port, and the body's lines would run as commands. */
static int http(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    ferry_fire_error(ctx, FERRY_EPROTOCOL, "this is an HTTP request");
    return 0;
}

typedef struct command {
    ferry_str name;
    command_fn *run;
    size_t least, most; /* arguments */
    bool while_subscribed;
} command;

#define NAME(literal)                                                                              \
    { literal, sizeof(literal) - 1 }
#define MANY SIZE_MAX

/* The busiest come first. */
static const command commands[] = {
    {NAME("get"), keys_get, 1, 1, false},
    {NAME("set"), keys_set, 2, MANY, false},
    {NAME("incr"), keys_incr, 1, 1, false},
    {NAME("publish"), channels_publish, 2, 2, false},
    {NAME("del"), keys_del, 1, MANY, false},
    {NAME("ping"), ping, 0, 1, true},
    {NAME("exists"), keys_exists, 1, MANY, false},
    {NAME("incrby"), keys_incr, 2, 2, false},
    {NAME("decr"), keys_decr, 1, 1, false},
    {NAME("decrby"), keys_decr, 2, 2, false},
    {NAME("expire"), keys_expire, 2, 2, false},
    {NAME("pexpire"), keys_pexpire, 2, 2, false},
    {NAME("ttl"), keys_ttl, 1, 1, false},
    {NAME("pttl"), keys_pttl, 1, 1, false},
    {NAME("subscribe"), channels_subscribe, 1, MANY, true},
    {NAME("unsubscribe"), channels_unsubscribe, 0, MANY, true},
    {NAME("echo"), echo, 1, 1, false},
    {NAME("quit"), quit, 0, MANY, true},
    {NAME("config"), config, 2, 2, false},
    {NAME("post"), http, 0, MANY, true},
    {NAME("host:"), http, 0, MANY, true},
};

static const command *command_find(ferry_str name) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (word_is(name, commands[i].name)) return &commands[i];
    return NULL;
}

static int refuse_unknown(ferry_ctx *ctx, const resp_request *request) {
    char args[160] = "";
    size_t length = 0;
    for (size_t i = 1; i < request->count && length < sizeof args; i++)
        length += (size_t)snprintf(args + length, sizeof args - length, "'%.*s' ",
                                   RESP_QUOTE(request->words[i]));
    return resp_error(ctx, "ERR unknown command '%.*s', with args beginning with: %s",
                      RESP_QUOTE(request->words[0]), args);
}

static int request_run(ferry_ctx *ctx, ferry_msg *msg) {
    const resp_request *request = ferry_msg_as(msg, resp_request_type);
    if (!request) return ferry_fire_msg(ctx, msg);

    const command *c = command_find(request->words[0]);
    size_t count = request->count - 1;
    if (!c) return refuse_unknown(ctx, request);
    if (count < c->least || count > c->most)
        return resp_error(ctx, "ERR wrong number of arguments for '%s' command", c->name.ptr);
    if (!c->while_subscribed && is_subscribed(ctx))
        return resp_error(ctx,
                          "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
                          "QUIT / RESET are allowed in this context",
                          c->name.ptr);
    return c->run(ctx, request->words + 1, count);
}

FERRY_MODULE(m) {
    ferry_hooks hooks = {.read = request_run};
    channels_prepare(m, &hooks);
    resp_register(m);
    ferry_handler(m, "kv", &hooks, sizeof hooks);
    ferry_pipeline(m, "redis", "resp kv");
    return ferry_pipeline(m, "kv", "resp kv");
}
