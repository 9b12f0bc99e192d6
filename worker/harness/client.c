/* The harness's transport: two buffers in place of a socket. */
#include "shared/base/text.h"
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/connection/endpoint.h"
#include "worker/harness/harness.h"
#include "worker/loop/turn.h"
#include "worker/pipeline/handler.h"
#include "worker/protocols/protocols.h"
#include "worker/protocols/rpc/envelope.h"

#include <stdlib.h>
#include <sys/param.h>

struct ferry_client {
    list link;
    conn *conn; /* NULL once it is closed */
    buffer sent, received, taken;
    size_t room;
    bool ended, sees_end;
    uint32_t last_id;
};

typedef struct client_conn {
    conn conn;
    ferry_client *client;
} client_conn;

static list clients = LIST_INIT(clients);

static ferry_client *client_of(conn *c) {
    return ((client_conn *)c)->client;
}

static ssize_t client_receive(conn *c, ferry_str bytes) {
    ferry_client *client = client_of(c);
    size_t length = MIN(bytes.len, client->room);
    if (client->room != SIZE_MAX) client->room -= length;
    return buffer_append(&client->received, bytes.ptr, length) ? -1 : (ssize_t)length;
}

static void client_see_end(conn *c) {
    client_of(c)->sees_end = true;
}

static void client_see_close(conn *c, bool reset) {
    if (client_of(c)->conn != c) return;
    client_see_end(c);
    client_of(c)->conn = NULL;
}

static conn *client_conn_new(ferry_client *client, const endpoint *e, const peer *from) {
    static transport buffers;
    buffers = no_transport;
    buffers.send = client_receive;
    buffers.shutdown = client_see_end;
    buffers.close = client_see_close;
    client_conn *c = must_alloc(sizeof *c);
    conn_init(&c->conn, &buffers, e, from);
    c->client = client;
    return &c->conn;
}

conn *client_make_heir(const endpoint *e, const peer *from, void *arg) {
    return client_conn_new(client_of(arg), e, from);
}

void client_switch_to(conn *heir) {
    client_of(heir)->conn = heir;
}

ferry_client *ferry_client_connect(const char *name) {
    const endpoint *e = endpoint_find(FERRY_STR(""), ferry_cstr(name));
    harness_trouble.text[0] = 0;
    if (!e) {
        problem_set(&harness_trouble, "no pipeline is named \"%s\"", ferry_cstr(name).ptr);
        problem_suggest(&harness_trouble, registry_nearest(&pipeline_kind, ferry_cstr(name).ptr));
        return NULL;
    }
    ferry_client *client = must_alloc(sizeof *client);
    list_append(&clients, &client->link);
    client->room = SIZE_MAX;
    client->conn = client_conn_new(client, e, &(peer){{127, 0, 0, 1}, 40000, AF_INET});
    if (e->limits->proxy_protocol)
        conn_open_gated(client->conn, PROXY_HEADER_HANDLER);
    else
        conn_open(client->conn);
    harness_settle();
    return client;
}

bool client_deliver_all(void) {
    bool any = false;
    LIST_EACH(ferry_client, client, &clients, link) {
        conn *c = client->conn;
        if (!c || !c->reading || !(buffer_length(&client->sent) || client->ended)) continue;
        if (buffer_length(&client->sent))
            conn_received(c, buffer_bytes(&client->sent));
        else
            conn_received_end(c);
        buffer_free(&client->sent);
        any = true;
    }
    return any;
}

static void client_free(ferry_client *client) {
    list_remove(&client->link);
    buffer_free(&client->sent);
    buffer_free(&client->received);
    buffer_free(&client->taken);
    free(client);
}

void client_free_all(void) {
    LIST_EACH(ferry_client, client, &clients, link) client_free(client);
}

void ferry_client_send(ferry_client *client, ferry_str bytes) {
    MUST(buffer_append(&client->sent, bytes.ptr, bytes.len) == 0);
    harness_settle();
}

void ferry_client_end(ferry_client *client) {
    client->ended = true;
    harness_settle();
}

void ferry_client_reset(ferry_client *client) {
    if (client->conn) conn_abort(client->conn);
    harness_settle();
}

ferry_str ferry_client_take(ferry_client *client) {
    harness_settle();
    buffer_free(&client->taken);
    client->taken = client->received;
    client->received = (buffer){0};
    return buffer_bytes(&client->taken);
}

void ferry_client_allow(ferry_client *client, size_t bytes) {
    client->room = bytes;
    if (client->conn) conn_unblocked(client->conn);
    harness_settle();
}

bool ferry_client_sees_end(const ferry_client *client) {
    return client->sees_end;
}

bool ferry_client_is_closed(const ferry_client *client) {
    return !client->conn;
}

/* Moves the reply to the last call into `taken`, and leaves other messages to be taken. */
static bool client_extract_reply(ferry_client *client) {
    ferry_in rest = reader_over(buffer_bytes(&client->received));
    while (reader_more(&rest)) {
        ferry_str whole = ferry_get_packed(&rest);
        ferry_in in = reader_over(whole);
        if (ferry_get_array(&in) != 4 || ferry_get_u32(&in) != RPC_RESPONSE ||
            ferry_get_u32(&in) != client->last_id)
            continue;
        buffer_free(&client->taken);
        MUST(buffer_append(&client->taken, reader_rest(&in).ptr, reader_rest(&in).len) == 0);
        memmove((char *)whole.ptr, rest.at, reader_rest(&rest).len);
        buffer_truncate(&client->received, buffer_length(&client->received) - whole.len);
        return true;
    }
    return false;
}

static void client_send_call(ferry_client *client, const char *method, const ferry_out *args) {
    ferry_out request = {0};
    ferry_put_array(&request, 4);
    ferry_put_uint(&request, RPC_REQUEST);
    ferry_put_uint(&request, ++client->last_id);
    writer_put_string(&request, method);
    ferry_put_array(&request, args ? args->values : 0);
    ferry_append(&request, ferry_out_bytes(args));
    ferry_client_send(client, ferry_out_bytes(&request));
    writer_free(&request);
}

/* Returns the error, or text with a NULL pointer if `result` now stands before the result. */
static ferry_str client_await_reply(ferry_client *client, ferry_in *result) {
    uint64_t limit = turn_after(self.config->task_timeout * 2);
    while (!client_extract_reply(client)) {
        if (!harness_skip(limit)) return FERRY_STR("no reply came");
        harness_settle();
    }
    *result = reader_over(buffer_bytes(&client->taken));
    if (ferry_peek(result) != FERRY_NIL) return ferry_get_str(result);
    ferry_get_nil(result);
    return (ferry_str){0};
}

ferry_in *ferry_client_call(ferry_client *client, const char *method, const ferry_out *args) {
    static ferry_in result;
    result = reader_over(FERRY_STR(""));
    ferry_str error = FERRY_STR("the arguments are not whole values");
    if (!writer_check(args, UINT32_MAX)) {
        client_send_call(client, method, args);
        error = client_await_reply(client, &result);
    }
    harness_trouble.text[0] = 0;
    if (error.ptr) reader_fail(&result, problem_set(&harness_trouble, "%.*s", TEXT_ARGS(error)));
    return &result;
}
