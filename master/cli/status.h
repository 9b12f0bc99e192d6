/* The master's status, laid out for people. */
#pragma once

#include "shared/base/problem.h"

#include <stdio.h>

/* The master may be another version, so keys may be missing from its JSON, or unknown. */
int status_print(FILE *out, const char *json, problem *p);

/* An object that the caller puts, or NULL and the problem. */
struct json_object *status_parse(const char *json, problem *p);
