/* Where the user said something, for messages and for relative paths. */
#pragma once

#include "shared/base/problem.h"

typedef struct place {
    const char *source; /* a file's name as it was typed, or a flag; NULL for nowhere */
    size_t line;        /* 0 for a flag */
} place;

/* "ferry.yaml:7" or "--listen", which the caller frees. */
char *place_name(place at);

/* Records a problem that is led by the place's name, and returns FERRY_EFAILED. */
__attribute__((format(printf, 3, 4))) int place_fail(place at, problem *p, const char *format, ...);

/* The absolute form of a path, which the caller frees, or NULL and the problem. It is relative to
 * the place's file, or for a flag to the working directory. Symbolic links stay as they are, so a
 * deploy can switch one. */
char *place_path(place at, const char *path, problem *p);
