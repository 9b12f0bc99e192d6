/* A room: the one place in the server that knows who is present and what was said. */
#include "chat.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HISTORY_LINES = 50, MOST_PEOPLE = 1000, EMPTY_ROOM_MS = 10 * 60 * 1000 };

/* In one worker. Without a limit, one visitor could leave any number of histories behind. */
enum { MOST_EMPTY_ROOMS = 100 };

typedef struct person {
    ferry_handle handle;
    uint64_t id; /* what clients know it by */
    name name;
} person;

typedef struct room {
    person *people;
    uint32_t count;
    uint64_t last_id, lines;
    char *history[HISTORY_LINES]; /* events, in a ring that `lines` indexes */
    bool empty;                   /* and counted as such */
} room;

static unsigned empty_rooms;

static void room_set_empty(room *r, bool empty) {
    empty_rooms += (unsigned)empty - r->empty;
    r->empty = empty;
}

static person *room_find(const room *r, ferry_handle handle) {
    for (uint32_t i = 0; i < r->count; i++)
        if (r->people[i].handle == handle) return &r->people[i];
    return NULL;
}

static int room_add(room *r, ferry_handle handle, uint64_t id, ferry_str text) {
    person added = {.handle = handle, .id = id};
    if (name_set(&added.name, text)) return FERRY_ETOOBIG;
    person *people = realloc(r->people, (r->count + 1) * sizeof *people);
    if (!people) return FERRY_ENOMEM;
    r->people = people;
    people[r->count++] = added;
    return 0;
}

static void person_write(event *e, const person *p) {
    fprintf(e->file, "\"id\":%" PRIu64, p->id);
    event_put_text(e, "name", name_text(&p->name));
}

static int event_open_about(event *e, const char *type, const person *p) {
    if (event_open(e, type)) return FERRY_ENOMEM;
    fputc(',', e->file);
    person_write(e, p);
    return 0;
}

static int room_publish(ferry_ctx *ctx, event *e) {
    if (event_close(e)) return FERRY_ENOMEM;
    ferry_out *value = ferry_pack();
    ferry_put_str(value, event_text(e));
    return ferry_publish(ferry_actor_key(ctx), value);
}

static int room_announce(ferry_ctx *ctx, const char *type, const person *p) {
    event e;
    if (event_open_about(&e, type, p)) return FERRY_ENOMEM;
    int code = room_publish(ctx, &e);
    free(e.bytes);
    return code;
}

/* One sender's messages keep their order, so this replaces every event that came before it. */
static int room_send_snapshot(const room *r, const person *to) {
    event e;
    if (event_open_about(&e, "room", to)) return FERRY_ENOMEM;
    fputs(",\"people\":[", e.file);
    for (uint32_t i = 0; i < r->count; i++) {
        fputs(i ? ",{" : "{", e.file);
        person_write(&e, &r->people[i]);
        fputc('}', e.file);
    }
    fputs("],\"history\":[", e.file);
    uint64_t first = r->lines > HISTORY_LINES ? r->lines - HISTORY_LINES : 0;
    for (uint64_t i = first; i < r->lines; i++)
        fprintf(e.file, "%s%s", i == first ? "" : ",", r->history[i % HISTORY_LINES]);
    fputc(']', e.file);
    int code = event_close(&e);
    if (!code) ferry_send(to->handle, event_text(&e)); /* the watch tells if it has gone */
    free(e.bytes);
    return code;
}

static int room_join(ferry_call *call) {
    ferry_ctx *ctx = ferry_call_ctx(call);
    room *r = ferry_state(ctx);
    ferry_handle handle = ferry_get_u64(ferry_args(call));
    ferry_str text = ferry_get_str(ferry_args(call));
    if (!r || ferry_end(ferry_args(call)) || room_find(r, handle)) return FERRY_EARGS;

    bool admitted = r->count < MOST_PEOPLE && !room_add(r, handle, ++r->last_id, text);
    ferry_out *answer = ferry_pack();
    ferry_put_uint(answer, admitted ? ferry_handle_of(ctx) : 0);
    ferry_tell(handle, "chat-welcome", answer);
    if (!admitted) return 0;
    ferry_timer_stop(ctx, 0);
    room_set_empty(r, false);
    ferry_watch(ctx, handle);
    const person *p = &r->people[r->count - 1];
    int code = room_announce(ctx, "joined", p);
    return code ? code : room_send_snapshot(r, p);
}

static void room_remember(room *r, char *line) {
    char **slot = &r->history[r->lines++ % HISTORY_LINES];
    free(*slot);
    *slot = line;
}

static int room_say(ferry_call *call) {
    ferry_ctx *ctx = ferry_call_ctx(call);
    room *r = ferry_state(ctx);
    const person *p = r ? room_find(r, ferry_get_u64(ferry_args(call))) : NULL;
    event e;
    if (!p) return 0;
    if (event_open_about(&e, "said", p)) return FERRY_ENOMEM;
    event_put_text(&e, "text", ferry_get_str(ferry_args(call)));
    fprintf(e.file, ",\"time\":%lld", (long long)time(NULL));
    int code = room_publish(ctx, &e);
    if (code)
        free(e.bytes);
    else
        room_remember(r, e.bytes);
    return code;
}

/* An empty room keeps its history for a while. */
static int room_expire_later(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, 0, EMPTY_ROOM_MS, 0);
}

static int room_expire(ferry_ctx *ctx, uint32_t tag) {
    ferry_close(ctx);
    return 0;
}

static int room_leave(ferry_ctx *ctx, ferry_handle handle) {
    room *r = ferry_state(ctx);
    person *p = room_find(r, handle);
    if (!p) return 0;
    int code = room_announce(ctx, "left", p);
    *p = r->people[--r->count];
    if (r->count) return code;
    if (empty_rooms >= MOST_EMPTY_ROOMS) return room_expire(ctx, 0);
    room_set_empty(r, true);
    return room_expire_later(ctx);
}

static int room_save(const void *state, ferry_out *out, uint32_t version) {
    const room *r = state;
    ferry_put_uint(out, r->last_id);
    ferry_put_uint(out, r->count);
    for (uint32_t i = 0; i < r->count; i++) {
        ferry_put_uint(out, r->people[i].handle);
        ferry_put_uint(out, r->people[i].id);
        ferry_put_str(out, name_text(&r->people[i].name));
    }
    for (uint64_t i = r->lines > HISTORY_LINES ? r->lines - HISTORY_LINES : 0; i < r->lines; i++)
        ferry_put_str(out, ferry_cstr(r->history[i % HISTORY_LINES]));
    return 0;
}

static int room_restore(void *state, ferry_in *in, uint32_t version) {
    room *r = state;
    r->last_id = ferry_get_u64(in);
    for (uint32_t left = ferry_get_u32(in); left && !ferry_in_error(in); left--) {
        ferry_handle handle = ferry_get_u64(in);
        uint64_t id = ferry_get_u64(in);
        int code = room_add(r, handle, id, ferry_get_str(in));
        if (code) return code;
    }
    room_set_empty(r, !r->count);
    while (ferry_peek(in) == FERRY_STRING) {
        ferry_str text = ferry_get_str(in);
        char *line = strndup(text.ptr, text.len);
        if (!line) return FERRY_ENOMEM;
        room_remember(r, line);
    }
    return ferry_end(in);
}

static void room_release(void *state) {
    room *r = state;
    room_set_empty(r, false);
    free(r->people);
    for (size_t i = 0; i < HISTORY_LINES; i++) free(r->history[i]);
}

int room_register(ferry_module *m) {
    FERRY_ACTOR(m, ROOM_KIND, 0, .open = room_expire_later, .timer = room_expire,
                .gone = room_leave,
                .state = {.size = sizeof(room),
                          .version = 1,
                          .save = room_save,
                          .restore = room_restore,
                          .release = room_release});
    ferry_task(m, "chat-join", room_join, NULL);
    return ferry_task(m, "chat-say", room_say, NULL);
}
