/* Arrays that grow one element at a time, and keep no capacity beside their count. */
#pragma once

#include "shared/base/must.h"

#include <string.h>

/* Makes room for a zeroed element after `count`. The array doubles at each power of two. */
static inline void *array_extend(void *array, size_t count, size_t size) {
    if (!(count & (count - 1))) array = must_resize(array, (count ? count * 2 : 1) * size);
    memset((char *)array + count * size, 0, size);
    return array;
}
