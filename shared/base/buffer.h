/* A growable byte queue. An all-zero buffer is empty and owns nothing. */
#pragma once

#include "shared/base/must.h"

#include <ferry.h>
#include <string.h>

typedef struct buffer {
    char *data;
    uint32_t head, tail, capacity; /* the content is data[head..tail) */
} buffer;

/* Makes this thread keep freed blocks for reuse, so that steady traffic allocates nothing. It keeps
 * small blocks and large ones apart, each up to a size of its own, or `most` bytes if less. */
void buffer_pool_start(size_t most);

/* Frees the large blocks that are kept, if none has been wanted since the last call. */
void buffer_pool_age(void);

/* Gives this thread's kept blocks back to the allocator. */
void buffer_pool_trim(void);

/* The capacity of all live buffers of this thread. */
size_t buffer_total(void);

char *buffer_grow(buffer *b, size_t room);
void buffer_release(buffer *b);

static inline void buffer_free(buffer *b) {
    if (b->data) buffer_release(b);
}

static inline size_t buffer_length(const buffer *b) {
    return b->tail - b->head;
}

static inline ferry_str buffer_bytes(const buffer *b) {
    return (ferry_str){b->data ? b->data + b->head : "", buffer_length(b)};
}

/* At least `room` writable bytes after the content, or NULL. Follow with buffer_commit. */
static inline char *buffer_reserve(buffer *b, size_t room) {
    return LIKELY(room < b->capacity - b->tail) ? b->data + b->tail : buffer_grow(b, room);
}

static inline void buffer_commit(buffer *b, size_t length) {
    b->tail += (uint32_t)length;
}

static inline int buffer_append(buffer *b, const void *bytes, size_t length) {
    if (!length) return 0;
    char *room = buffer_reserve(b, length);
    if (UNLIKELY(!room)) return FERRY_ENOMEM;
    memcpy(room, bytes, length);
    buffer_commit(b, length);
    return 0;
}

/* Drops bytes from the front, and frees the buffer if none are left. */
static inline void buffer_consume(buffer *b, size_t length) {
    b->head += (uint32_t)length;
    if (b->head == b->tail) buffer_free(b);
}

/* Moves a few bytes out of a large block, for a buffer that may now be left alone for long. */
void buffer_shrink(buffer *b);

/* Keeps the first `length` bytes, and the memory. */
static inline void buffer_truncate(buffer *b, size_t length) {
    b->tail = b->head + (uint32_t)length;
}
