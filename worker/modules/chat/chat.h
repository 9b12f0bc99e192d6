/* A chat: each room is an actor, each member a WebSocket, and the room's events go out on a topic
 * of the same name. A client sends its name and then its lines, and gets events as JSON. */
#pragma once

#include <ferry.h>
#include <stdio.h>

enum { LONGEST_NAME = 96, LONGEST_LINE = 2000 };

#define ROOM_KIND "chat-room"
#define ROOM_PREFIX "chat/"

/* A person's name, or a room's key. */
typedef struct name {
    size_t length;
    char bytes[LONGEST_NAME];
} name;

int name_set(name *n, ferry_str text);

static inline ferry_str name_text(const name *n) {
    return (ferry_str){n->bytes, n->length};
}

/* A JSON text while it is written. */
typedef struct event {
    FILE *file;
    char *bytes;
    size_t length;
} event;

/* Starts an object of that type, whose other members each follow with a comma before them. */
int event_open(event *e, const char *type);
void event_put_text(event *e, const char *key, ferry_str text);

/* Ends the object. The caller frees `bytes`, also after a failure. */
int event_close(event *e);

static inline ferry_str event_text(const event *e) {
    return (ferry_str){e->bytes, e->length};
}

int member_register(ferry_module *m);
int room_register(ferry_module *m);
