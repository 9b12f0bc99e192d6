/* The memory behind buffers: blocks in powers of two, pooled by size. */
#include "shared/base/buffer.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/param.h>

enum { SMALLEST_ORDER = 7, LARGE_ORDER = 21, LARGEST_ORDER = 31 };

/* Faulting a large block in costs several times as much as filling it. */
enum { SMALL_POOL_BYTES = 16 << 20, LARGE_POOL_BYTES = 128 << 20 };

/* A buffer that outgrows its first block is probably gathering a batch, and skips small sizes. */
enum { BATCH_BYTES = 2048 };

/* Shrinking only what is this empty keeps the copying a small part of what filled the block. */
enum { SPARSE_RATIO = 16 };

typedef struct block {
    struct block *next;
} block;

static _Thread_local struct {
    block *free[LARGEST_ORDER + 1];
    size_t room[2]; /* bytes that it may still take, in small blocks and in large ones */
    size_t live;
    size_t spendable; /* while less than this is live, a buffer may have more than it needs */
    bool large_used;  /* since it was last aged */
} pool;

static size_t *pool_room(unsigned order) {
    return &pool.room[order >= LARGE_ORDER];
}

void buffer_pool_start(size_t most) {
    buffer_pool_trim();
    *pool_room(SMALLEST_ORDER) = MIN(most, SMALL_POOL_BYTES);
    *pool_room(LARGE_ORDER) = pool.spendable = MIN(most, LARGE_POOL_BYTES);
}

static char *pool_take(unsigned order) {
    block *found = pool.free[order];
    if (!found) return NULL;
    ASAN_UNPOISON_MEMORY_REGION(found, (size_t)1 << order);
    pool.free[order] = found->next;
    *pool_room(order) += (size_t)1 << order;
    return (char *)found;
}

static void pool_empty(unsigned from) {
    for (unsigned order = from; order <= LARGEST_ORDER; order++)
        while (pool.free[order]) free(pool_take(order));
}

void buffer_pool_trim(void) {
    pool_empty(SMALLEST_ORDER);
}

void buffer_pool_age(void) {
    if (!pool.large_used) pool_empty(LARGE_ORDER);
    pool.large_used = false;
}

/* What has grown large will probably grow on, so it takes the largest block rather than be copied
 * from one size to the next. It may also stop, and its whole block counts as live. */
static unsigned pool_choose_large(unsigned order, bool growing) {
    pool.large_used = true;
    for (unsigned larger = LARGEST_ORDER; growing && larger > order; larger--)
        if (pool.free[larger] && pool.live + ((size_t)1 << larger) <= pool.spendable) return larger;
    return order;
}

size_t buffer_total(void) {
    return pool.live;
}

void buffer_release(buffer *b) {
    unsigned order = (unsigned)__builtin_ctz(b->capacity);
    pool.live -= b->capacity;
    if (b->capacity <= *pool_room(order)) {
        block *freed = (block *)b->data;
        freed->next = pool.free[order];
        pool.free[order] = freed;
        *pool_room(order) -= b->capacity;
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
    if (order >= LARGE_ORDER) order = pool_choose_large(order, length >= room);
    return buffer_relocate(b, order);
}
