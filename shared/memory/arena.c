/* A buddy allocator. Each node of a binary tree records by how many orders its largest free block
 * falls short of the node's own size, so an all-zero tree is all free and needs no set-up. */
#include "shared/memory/arena.h"

#include "shared/base/must.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { LEAF_ORDER = 9, NOTHING_FREE = 64 };

void arena_init(arena *a, char *memory, size_t size) {
    unsigned height = (unsigned)__builtin_ctzll(size) - LEAF_ORDER;
    *a = (arena){.height = height, .shortfall = must_alloc((size_t)2 << height)};
    a->memory = memory;
}

void arena_fini(arena *a) {
    free(a->shortfall);
}

static unsigned level_for(size_t length) {
    return length <= 1U << LEAF_ORDER ? 0 : 64 - (unsigned)__builtin_clzll(length - 1) - LEAF_ORDER;
}

static void arena_mark(arena *a, uint32_t offset, size_t length, uint8_t shortfall) {
    unsigned level = level_for(length);
    if (level > a->height || offset >> LEAF_ORDER >> a->height) return;
    size_t node = (((size_t)1 << a->height) + (offset >> LEAF_ORDER)) >> level;
    for (a->shortfall[node] = shortfall; node > 1; node /= 2) {
        uint8_t own = a->shortfall[node], buddy = a->shortfall[node ^ 1];
        a->shortfall[node / 2] = own || buddy ? MIN(MIN(own, buddy) + 1, NOTHING_FREE) : 0;
    }
}

void arena_adopt(arena *a, uint32_t offset, size_t length) {
    arena_mark(a, offset, length, NOTHING_FREE);
    a->touched = MAX(a->touched, offset + length);
}

bool arena_alloc(arena *a, size_t length, uint32_t *offset) {
    unsigned wanted = level_for(length), level = a->height;
    size_t node = 1;
    if (wanted + a->shortfall[node] > level) return false;
    while (level > wanted) { /* leftmost first, which reuses warm pages */
        node *= 2;
        level--;
        node += wanted + a->shortfall[node] > level;
    }
    *offset = (uint32_t)(((node << level) - ((size_t)1 << a->height)) << LEAF_ORDER);
    arena_adopt(a, *offset, length);
    return true;
}

void arena_free(arena *a, uint32_t offset, size_t length) {
    arena_mark(a, offset, length, 0);
}

void arena_trim(arena *a) {
    if (a->shortfall[1] || !a->touched) return;
    madvise(a->memory, MIN(a->touched, (size_t)1 << LEAF_ORDER << a->height), MADV_REMOVE);
    a->touched = 0;
}
