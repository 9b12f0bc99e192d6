/* An id's slot is its low bits. Ids that differ in those still differ with one bit more, so growing
 * makes no collision; and at most half of the slots are taken, so adding is quick on average. */
#include "shared/base/idmap.h"

#include "shared/base/must.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 8, MOST_IDLE_SLOTS = 8192 };

static void idmap_grow(idmap *m) {
    idmap old = *m;
    m->mask = old.slots ? old.mask * 2 + 1 : FIRST_SLOTS - 1;
    m->slots = must_alloc((m->mask + (size_t)1) * sizeof *m->slots);
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].value) m->slots[old.slots[i].id & m->mask] = old.slots[i];
    free(old.slots);
}

void idmap_put(idmap *m, uint64_t id, void *value) {
    while (UNLIKELY(!m->slots || m->slots[id & m->mask].value)) idmap_grow(m);
    m->slots[id & m->mask] = (idmap_slot){id, value};
    m->count++;
}

uint64_t idmap_add(idmap *m, uint64_t last, uint64_t largest, void *value) {
    while (UNLIKELY(m->count >= m->mask / 2)) idmap_grow(m);
    uint64_t id = last + 1;
    while (UNLIKELY(m->slots[id & m->mask].value)) id++;
    idmap_put(m, id & largest, value);
    return id & largest;
}

void idmap_remove(idmap *m, uint64_t id) {
    m->slots[id & m->mask].value = NULL;
    if (UNLIKELY(--m->count == 0 && m->mask >= MOST_IDLE_SLOTS)) idmap_fini(m);
}

void *idmap_next(const idmap *m, size_t *cursor) {
    while (m->count && *cursor <= m->mask) {
        void *value = m->slots[(*cursor)++].value;
        if (value) return value;
    }
    return NULL;
}

void idmap_fini(idmap *m) {
    free(m->slots);
    *m = (idmap){0};
}
