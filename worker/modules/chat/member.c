/* One member's WebSocket. It passes lines to the room, whose events reach the client directly. */
#include "chat.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_ROOM = 32, CLOSE_UNSUPPORTED = 1003, CLOSE_POLICY = 1008, CLOSE_TOO_BIG = 1009 };

typedef struct member {
    name room, person; /* `person` is empty until the first message */
} member;

/* Runs on opening and after each move, which is how the page knows who serves it. */
static int member_tell_worker(ferry_ctx *ctx) {
    event e;
    if (event_open(&e, "worker")) return FERRY_ENOMEM;
    fprintf(e.file, ",\"pid\":%d,\"generation\":%u", getpid(), ferry_generation());
    int code = event_close(&e);
    if (!code) code = ferry_write(ctx, event_text(&e));
    free(e.bytes);
    return code;
}

static int member_tell_room(ferry_ctx *ctx, const char *task, ferry_str text) {
    const member *self = ferry_state(ctx);
    ferry_out *args = ferry_pack();
    ferry_handle handle = ferry_handle_of(ctx);
    ferry_put_uint(args, handle);
    ferry_put_str(args, text);
    return handle ? ferry_actor_tell(ROOM_KIND, name_text(&self->room), task, args) : FERRY_EFULL;
}

static int member_join(ferry_ctx *ctx) {
    const member *self = ferry_state(ctx);
    int code = ferry_websocket_subscribe(ctx, name_text(&self->room));
    return code ? code : member_tell_room(ctx, "chat-join", name_text(&self->person));
}

static int member_read(ferry_ctx *ctx, ferry_msg *msg) {
    member *self = ferry_state(ctx);
    ferry_str text = ferry_msg_bytes(msg);
    if (ferry_websocket_kind(ctx) != FERRY_STRING)
        return ferry_websocket_close(ctx, CLOSE_UNSUPPORTED, "only text is understood");
    if (text.len > LONGEST_LINE)
        return ferry_websocket_close(ctx, CLOSE_TOO_BIG, "the line is too long");
    if (self->person.length) return text.len ? member_tell_room(ctx, "chat-say", text) : 0;
    if (!text.len || name_set(&self->person, text))
        return ferry_websocket_close(ctx, CLOSE_POLICY, "the name is empty or too long");
    return member_join(ctx);
}

/* The room answers a join with its handle, or with 0 if it is full. */
static int member_welcome(ferry_call *call) {
    ferry_handle room = ferry_get_u64(ferry_args(call));
    ferry_ctx *ctx = ferry_find(ferry_call_ctx(call), "chat-member");
    return room ? ferry_watch(ctx, room)
                : ferry_websocket_close(ctx, CLOSE_POLICY, "the room is full");
}

/* The room's worker has crashed. Joining starts the room again. */
static int member_rejoin(ferry_ctx *ctx, ferry_handle room) {
    return member_join(ctx);
}

static int member_save(const void *state, ferry_out *out, uint32_t version) {
    const member *self = state;
    ferry_put_str(out, name_text(&self->room));
    return ferry_put_str(out, name_text(&self->person));
}

static int member_restore(void *state, ferry_in *in, uint32_t version) {
    member *self = state;
    if (name_set(&self->room, ferry_get_str(in)) || name_set(&self->person, ferry_get_str(in)))
        return FERRY_ETOOBIG;
    return ferry_end(in);
}

static int member_accept(ferry_call *call) {
    ferry_str room = ferry_http_param(call, "room");
    char key[sizeof ROOM_PREFIX + LONGEST_ROOM];
    snprintf(key, sizeof key, ROOM_PREFIX "%.*s", (int)room.len, room.ptr);
    if (strspn(key + strlen(ROOM_PREFIX), "abcdefghijklmnopqrstuvwxyz0123456789-") != room.len)
        return ferry_fail(call, FERRY_EARGS,
                          "a room has up to 32 small letters, digits and dashes");
    member *self = ferry_state(ferry_websocket_accept(call, "chat-member"));
    return self ? name_set(&self->room, ferry_cstr(key)) : 0;
}

int member_register(ferry_module *m) {
    FERRY_HANDLER(
        m, "chat-member", .open = member_tell_worker, .moved = member_tell_worker,
        .read = member_read, .gone = member_rejoin,
        .state = {
            .size = sizeof(member), .version = 1, .save = member_save, .restore = member_restore});
    ferry_task(m, "chat-welcome", member_welcome, NULL);
    return ferry_route(m, "GET /chat/{room}", member_accept, NULL);
}
