/* A ring of records with one writer: a worker's outbox, or the bus.
 *
 * The writer fills whole records and then publishes them with one store of a position, so its death
 * at any instruction leaves each record wholly visible or not at all. A record is never split: one
 * that reaches the end of the ring runs on into the overhang, and the next starts the next lap. So
 * the largest record does not depend on the ring's size. */
#pragma once

#include "shared/base/buffer.h"

typedef enum record_type {
    RECORD_WRITE,     /* target, payload */
    RECORD_CLOSE,     /* target */
    RECORD_PUBLISH,   /* name, payload; token is the handle to skip */
    RECORD_RUN,       /* target, name, payload; token is what the reply must quote, or 0 */
    RECORD_BROADCAST, /* name, payload, token */
    RECORD_REPLY,     /* token, code, payload; on the bus, target is the asker's id */
    RECORD_GONE,      /* target. To the master, it is the news from the owner, or a question. */

    /* Only to the master. */
    RECORD_ACTOR_RUN, /* like RECORD_RUN, with key for target; with no name it starts a singleton of
                         the generation in code */
    RECORD_RELEASE,   /* target: an actor has ended; token is how many tasks it was sent, and code
                         is ACTOR_WAS_RESET if it ended by missing some of the bus */
    RECORD_OVERRUN,   /* the sender has missed some of the bus */

    /* Only on the bus. */
    RECORD_CREATE, /* target, key; token is the owner's id, and code holds ACTOR_ flags */
    RECORD_RESYNC, /* target is the id of a worker whose overrun the master has dealt with */
} record_type;

enum { ACTOR_WAS_RESET = 1, ACTOR_SINGLETON = 2 };

/* In a RECORD_RELEASE, for an actor that cannot go on whatever it has been sent. */
#define RELEASE_REGARDLESS UINT64_MAX

typedef struct record {
    record_type type;
    int code;
    uint64_t target, token;
    ferry_str name, key, payload; /* in this order and with no gap, in one that has been read */
} record;

/* An actor's key is its kind, a zero byte, and the module's key. */
enum { RECORD_LONGEST_NAME = 1024, RECORD_LONGEST_KEY = 2 * RECORD_LONGEST_NAME + 1 };

typedef struct stream {
    char *memory;
    size_t size; /* a power of two */
    size_t overhang;
} stream;

/* The overhang that payloads of up to that size need. */
size_t stream_overhang_for(size_t largest_payload);
size_t stream_largest_payload(stream s);

/* Reads the record at a position, trusting nothing there, and returns the next position; or 0 if
 * the record is damaged. Its strings point into the ring. */
uint64_t stream_read(stream s, uint64_t position, record *r);

/* The writer's private side. What does not fit waits in the backlog, in order. */
typedef struct stream_writer {
    stream stream;
    uint64_t tail;
    uint64_t floor; /* everything before it may be overwritten */
    uint64_t (*raise_floor)(
        uint64_t needed); /* returns a new floor, as high as `needed` if it can */
    buffer backlog;
} stream_writer;

/* Fails only for lack of memory. The record must fit the overhang. */
int stream_put(stream_writer *w, const record *r);

/* Writes what it can of the backlog. Returns whether that is now empty. */
bool stream_catch_up(stream_writer *w);

/* Whether some of the backlog could be written now. */
bool stream_can_catch_up(stream_writer *w);
