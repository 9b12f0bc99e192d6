/* Which handlers are interested in which names: the stuff of both subscriptions and watches. */
#pragma once

#include "worker/pipeline/attachment.h"

typedef struct roster {
    attachment_kind kind; /* with the functions below */
    map groups, members;
} roster;

extern roster topic_roster, watch_roster;

/* Joining twice is joining once. */
int roster_join(roster *r, ferry_ctx *ctx, ferry_str name);
bool roster_has(roster *r, ferry_ctx *ctx, ferry_str name);
void roster_leave(roster *r, ferry_ctx *ctx, ferry_str name);

/* Visits the members that the record being read is for. Handlers may join and leave meanwhile. */
typedef void roster_visitor(ferry_ctx *ctx, void *arg);
void roster_visit(roster *r, ferry_str name, roster_visitor *visit, void *arg);

void roster_release(attachment *a);
void roster_save(const attachment *a, ferry_out *out);
