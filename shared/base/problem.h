/* A failure's explanation, on its way to whoever can act on it. */
#pragma once

#include <ferry.h>

typedef struct problem {
    char text[1024]; /* empty while nothing is wrong */
} problem;

/* Records the explanation unless one is there already, and returns FERRY_EFAILED. */
__attribute__((format(printf, 2, 3))) int problem_set(problem *p, const char *format, ...);

/* The same, followed by a colon and the description of errno. */
__attribute__((format(printf, 2, 3))) int problem_errno(problem *p, const char *format, ...);

/* Appends `; did you mean "NAME"?` unless `name` is NULL, and returns FERRY_EFAILED. */
int problem_suggest(problem *p, const char *name);

/* What a FERRY_E code means, for a failure that has no cause of its own. */
const char *problem_describe(int code);
