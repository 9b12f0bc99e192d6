/* What a generation runs: a configuration, an executable and the modules' bytes, as they were at
 * one moment. Nothing that happens on disk afterwards changes it. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/config/config.h"
#include "shared/ipc/descriptor.h"

typedef struct snapshot {
    unsigned references;
    config *config;
    int executable;
    fd_list modules;    /* sealed memfds */
    char *library_path; /* the folders that the modules name relative to their own, with colons */
    buffer credentials; /* certificates and keys, which only TLS workers are sent */
    buffer identity;    /* see master/service/identity.h */
    char *digests;      /* the modules' SHA-256 sums, once a status has needed them */
} snapshot;

/* Takes over the configuration, and copies the files that it names. NULL and the problem on
 * failure. */
snapshot *snapshot_take(config *c, problem *p);

snapshot *snapshot_hold(snapshot *s);
void snapshot_release(snapshot *s); /* NULL is harmless */
