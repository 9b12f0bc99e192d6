/* The memory behind buffers: blocks in powers of two, the smaller ones pooled by size. */
#include "shared/base/buffer.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

enum { SMALLEST_ORDER = 7, POOLED_ORDER = 20, LARGEST_ORDER = 31, POOL_BYTES = 16 << 20 };

/* A buffer that outgrows its first block is probably gathering a batch, and skips small sizes. */
enum { BATCH_BYTES = 2048 };

/* Shrinking only what is this empty keeps the copying a small part of what filled the block. */
enum { SPARSE_RATIO = 16 };

typedef struct block {
    struct block *next;
} block;

static _Thread_local struct {
    block *free[POOLED_ORDER + 1];
    size_t room; /* bytes that the pool may still take */
    size_t live;
} pool;

void buffer_pool_start(void) {
    buffer_pool_trim();
    pool.room = POOL_BYTES;
}

static char *pool_take(unsigned order) {
    block *found = order <= POOLED_ORDER ? pool.free[order] : NULL;
    if (!found) return NULL;
    ASAN_UNPOISON_MEMORY_REGION(found, (size_t)1 << order);
    pool.free[order] = found->next;
    pool.room += (size_t)1 << order;
    return (char *)found;
}

void buffer_pool_trim(void) {
    for (unsigned order = SMALLEST_ORDER; order <= POOLED_ORDER; order++)
        while (pool.free[order]) free(pool_take(order));
}

size_t buffer_total(void) {
    return pool.live;
}

void buffer_release(buffer *b) {
    unsigned order = (unsigned)__builtin_ctz(b->capacity);
    pool.live -= b->capacity;
    if (order <= POOLED_ORDER && b->capacity <= pool.room) {
        block *freed = (block *)b->data;
        freed->next = pool.free[order];
        pool.free[order] = freed;
        pool.room -= b->capacity;
        ASAN_POISON_MEMORY_REGION(freed + 1, b->capacity - sizeof *freed);
    } else {
        free(b->data);
    }
    *b = (buffer){0};
}

static char *buffer_relocate(buffer *b, unsigned order) {
    size_t length = buffer_length(b), capacity = (size_t)1 << order;
    char *data = pool_take(order);
    if (!data && b->head == 0) { /* a large block is remapped rather than copied */
        data = realloc(b->data, capacity);
        if (!data) return NULL;
        pool.live -= b->capacity;
    } else {
        if (!data && !(data = malloc(capacity))) return NULL;
        if (b->data) memcpy(data, b->data + b->head, length);
        buffer_free(b);
    }
    pool.live += capacity;
    *b = (buffer){data, 0, (uint32_t)length, (uint32_t)capacity};
    return data + length;
}

void buffer_shrink(buffer *b) {
    if (b->capacity <= BATCH_BYTES || buffer_length(b) > b->capacity / SPARSE_RATIO) return;
    buffer snug = {0};
    if (buffer_append(&snug, b->data + b->head, buffer_length(b))) return;
    buffer_release(b);
    *b = snug;
}

char *buffer_grow(buffer *b, size_t room) {
    if (!b->data && room <= 1U << SMALLEST_ORDER && pool.free[SMALLEST_ORDER]) { /* most do */
        pool.live += b->capacity = 1U << SMALLEST_ORDER;
        return b->data = pool_take(SMALLEST_ORDER);
    }
    size_t length = buffer_length(b);
    if (room > ((size_t)1 << LARGEST_ORDER) - length) return NULL;
    if (b->data && room <= b->capacity - b->tail) return b->data + b->tail;

    /* Sliding only after as many bytes were consumed as are left keeps the cost linear. */
    size_t needed = length + room;
    if (b->data && needed <= b->capacity && b->head >= length) {
        memcpy(b->data, b->data + b->head, length);
        b->head = 0;
        b->tail = (uint32_t)length;
        return b->data + length;
    }
    if (needed <= b->capacity && b->capacity < 1U << LARGEST_ORDER) needed = b->capacity + 1;
    if (length && needed < BATCH_BYTES) needed = BATCH_BYTES;
    unsigned order = SMALLEST_ORDER;
    if (needed > 1U << SMALLEST_ORDER) order = 64 - (unsigned)__builtin_clzll(needed - 1);
    return buffer_relocate(b, order);
}
