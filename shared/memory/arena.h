/* Hands out blocks of a range of shared memory. The books are private to the one process that
 * allocates there, so nothing in the range can mislead it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct arena {
    char *memory;
    unsigned height;
    uint8_t *shortfall;
    size_t touched; /* how far into the range blocks have reached since the last trim */
} arena;

/* `size` is a power of two, of at most 4 GiB. */
void arena_init(arena *a, char *memory, size_t size);
void arena_fini(arena *a);

bool arena_alloc(arena *a, size_t length, uint32_t *offset);
void arena_free(arena *a, uint32_t offset, size_t length);

/* Marks a block that a dead predecessor allocated, and that is still in use. */
void arena_adopt(arena *a, uint32_t offset, size_t length);

/* Gives the pages back to the system if no block is in use. */
void arena_trim(arena *a);
