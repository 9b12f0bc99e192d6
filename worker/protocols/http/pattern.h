/* The patterns of routes and guards: "GET /users/{id}/files/{path...}". */
#pragma once

#include "worker/protocols/http/head.h"

/* Points into the text that it was read from. */
typedef struct pattern {
    ferry_str method;   /* empty for any */
    ferry_str segments; /* what follows the first slash */
} pattern;

typedef enum segment_kind { SEGMENT_LITERAL, SEGMENT_PARAMETER, SEGMENT_WILDCARD } segment_kind;

/* Returns what is wrong with the text, or NULL. */
const char *pattern_read(pattern *p, const char *text);

segment_kind pattern_segment_kind(ferry_str segment);

/* What the parameter or wildcard stands for in a path that matches, still encoded; or NULL. */
ferry_str pattern_parameter(const pattern *p, ferry_str path, ferry_str name);

/* Whether the request has the pattern's method, and a path at or below the pattern's. */
bool pattern_covers(const pattern *p, const request_head *request);
