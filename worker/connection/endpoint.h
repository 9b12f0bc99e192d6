/* Joins each listener to its pipeline and its limits. */
#pragma once

#include "worker/connection/conn.h"

/* Fails if a listener names a pipeline that nobody has registered. */
int endpoint_resolve_all(const config *c, problem *p);

/* The configured listener's, or NULL. */
const endpoint *endpoint_at(size_t index);

/* For a connection that has moved here. If its listener is gone or now has another pipeline, it
 * gets the top-level limits. NULL if its pipeline is gone. */
const endpoint *endpoint_find(ferry_str url, ferry_str pipeline_name);
