/* A map from ids to pointers, for ids that it gives out itself. It passes over an id whose slot is
 * taken, so nothing is hashed and nothing collides. An all-zero one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct idmap_slot {
    uint64_t id;
    void *value; /* NULL in a free slot */
} idmap_slot;

typedef struct idmap {
    idmap_slot *slots;
    uint32_t mask, count;
} idmap;

static inline void *idmap_get(const idmap *m, uint64_t id) {
    const idmap_slot *slot = m->count ? &m->slots[id & m->mask] : NULL;
    return slot && slot->id == id ? slot->value : NULL;
}

/* Returns the value's id: one soon after `last`, within the bits of `largest`, which is at least
 * INT32_MAX. The value must not be NULL. */
uint64_t idmap_add(idmap *m, uint64_t last, uint64_t largest, void *value);

/* Refills a map with the ids that another had. */
void idmap_put(idmap *m, uint64_t id, void *value);

/* The id must be there. */
void idmap_remove(idmap *m, uint64_t id);

/* Iterates from `*cursor` = 0, and returns NULL at the end. Only removals may come in between. */
void *idmap_next(const idmap *m, size_t *cursor);

void idmap_fini(idmap *m);
