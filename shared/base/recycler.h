/* A free list of objects of one size, so that steady traffic allocates nothing. */
#pragma once

#include "shared/base/must.h"

#include <stdlib.h>

typedef struct recycler {
    void *first;
} recycler;

/* The object's content is undefined. */
static inline void *recycler_take(recycler *r, size_t size) {
    void *object = r->first;
    if (UNLIKELY(!object)) return must_alloc(size);
    r->first = *(void **)object;
    __builtin_prefetch(r->first, 1);
    return object;
}

static inline void recycler_give(recycler *r, void *object) {
    *(void **)object = r->first;
    r->first = object;
}
