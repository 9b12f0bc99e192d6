/* What one generation tells another about its handlers and pipelines. */
#pragma once

#include "worker/pipeline/handler.h"

typedef struct catalog_handler {
    ferry_str name, was;
    uint32_t min_version, version; /* 0 if it restores no state */
    bool has_timer, has_message, has_gone;
} catalog_handler;

typedef struct catalog_pipeline {
    ferry_str name;
    size_t count;
    const catalog_handler *handlers[PIPELINE_LONGEST];
} catalog_pipeline;

typedef struct catalog {
    char *bytes;
    map handlers, former_names, pipelines;
} catalog;

/* Packs this worker's own, as one value. All workers of a generation give the same bytes. */
int catalog_pack(ferry_out *out);

/* Reads one value. Finish the catalog even if this fails. */
int catalog_unpack(catalog *c, ferry_in *in);
void catalog_fini(catalog *c);

/* The other generation's handler that takes this one's place, across a rename in either direction.
 */
const catalog_handler *catalog_successor(const catalog *c, const handler *h);
