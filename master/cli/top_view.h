/* Draws one frame of `top` as plain lines. */
#pragma once

#include "master/cli/top_history.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct view {
    size_t width, height;
    bool unicode;
    const char *order; /* see history_handlers */
} view;

/* The history must have a point. */
void view_print(FILE *out, const view *v, const history *h);
