/* The changing side of the hash map: linear probing, at most half full, with no tombstones. */
#include "shared/base/map.h"

#include "shared/base/must.h"

#include <stdlib.h>
#include <sys/random.h>

hash_key map_secret;

__attribute__((constructor)) static void map_choose_secret(void) {
    MUST(getentropy(&map_secret, sizeof map_secret) == 0);
}

static void map_resize(map *m, uint32_t size) {
    map old = *m;
    m->slots = must_alloc(size * sizeof *m->slots);
    m->mask = size - 1;
    for (uint32_t i = 0; old.slots && i <= old.mask; i++) {
        map_slot *slot = &old.slots[i];
        if (slot->value) *map_probe(m, (ferry_str){slot->key, slot->length}, slot->hash) = *slot;
    }
    free(old.slots);
}

void map_put(map *m, ferry_str key, void *value) {
    if (!m->slots || m->count > m->mask / 2) map_resize(m, m->slots ? (m->mask + 1) * 2 : 8);
    uint32_t hash = (uint32_t)hash_bytes(&map_secret, key);
    map_slot *slot = map_probe(m, key, hash);
    m->count += !slot->value;
    *slot = (map_slot){key.ptr, (uint32_t)key.len, hash, value};
}

void *map_remove(map *m, ferry_str key) {
    if (!m->count) return NULL;
    map_slot *found = map_probe(m, key, (uint32_t)hash_bytes(&map_secret, key));
    void *value = found->value;
    if (!value) return NULL;

    /* A later slot of the run fills the hole unless that would put it before its home. */
    uint32_t hole = (uint32_t)(found - m->slots);
    for (uint32_t at = (hole + 1) & m->mask; m->slots[at].value; at = (at + 1) & m->mask) {
        if (((at - m->slots[at].hash) & m->mask) < ((at - hole) & m->mask)) continue;
        m->slots[hole] = m->slots[at];
        hole = at;
    }
    m->slots[hole].value = NULL;
    if (--m->count < m->mask / 16 && m->mask > 1024) map_resize(m, (m->mask + 1) / 2);
    return value;
}

void *map_next(const map *m, size_t *cursor) {
    while (m->slots && *cursor <= m->mask) {
        void *value = m->slots[(*cursor)++].value;
        if (value) return value;
    }
    return NULL;
}

void map_fini(map *m) {
    free(m->slots);
    *m = (map){0};
}
