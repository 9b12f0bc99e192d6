/* The messages that Redis has not confirmed, oldest first. They are numbered from 1, without gaps.
 * An all-zero backlog is empty. */
#pragma once

#include <ferry.h>

typedef struct backlog {
    char *data;
    size_t head, tail, capacity; /* the content is data[head..tail) */
    uint64_t confirmed;          /* the number before the first one's */
    uint64_t count;
} backlog;

typedef struct backlog_message {
    ferry_str topic, values;
} backlog_message;

static inline size_t backlog_bytes(const backlog *b) {
    return b->tail - b->head;
}

/* Fails if the backlog would have more than `limit` bytes. */
int backlog_add(backlog *b, backlog_message m, size_t limit);

/* Reads the message at `*offset`, which starts at 0, and steps over it. */
backlog_message backlog_next(const backlog *b, size_t *offset);

/* Drops the messages up to that number. */
void backlog_confirm(backlog *b, uint64_t number);

int backlog_save(const backlog *b, ferry_out *out);
int backlog_restore(backlog *b, ferry_in *in);
void backlog_free(backlog *b);
