/* A hash map from bytes to pointers. An all-zero map is empty. Keys are borrowed, usually from
 * their values, and are hashed with a secret, so clients may choose them. */
#pragma once

#include "shared/base/hash.h"
#include "shared/base/text.h"

typedef struct map_slot {
    const char *key;
    uint32_t length, hash;
    void *value; /* NULL in a free slot */
} map_slot;

typedef struct map {
    map_slot *slots;
    uint32_t mask, count;
} map;

extern hash_key map_secret;

/* The slot that holds the key, or the free one where it belongs. */
static inline map_slot *map_probe(const map *m, ferry_str key, uint32_t hash) {
    for (uint32_t at = hash;; at++) {
        map_slot *slot = &m->slots[at & m->mask];
        if (!slot->value) return slot;
        if (slot->hash == hash && text_equal((ferry_str){slot->key, slot->length}, key))
            return slot;
    }
}

static inline void *map_get(const map *m, ferry_str key) {
    return m->count ? map_probe(m, key, (uint32_t)hash_bytes(&map_secret, key))->value : NULL;
}

/* Adds or replaces. The value must not be NULL. */
void map_put(map *m, ferry_str key, void *value);

/* Returns the value that was removed, or NULL. */
void *map_remove(map *m, ferry_str key);

/* Iterates from `*cursor` = 0, and returns NULL at the end. The map must not change meanwhile. */
void *map_next(const map *m, size_t *cursor);

void map_fini(map *m);

/* A number as a key. It must stay where it is for as long as it is in a map. */
static inline ferry_str map_number(const uint64_t *number) {
    return (ferry_str){(const char *)number, sizeof *number};
}
