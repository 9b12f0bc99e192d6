/* Questions that have been put on the bus and not answered. Each ends in exactly one reply. */
#include "shared/base/idmap.h"
#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/base/recycler.h"
#include "shared/bus/routing.h"

#include <stdlib.h>

/* The questions to one handle. */
typedef struct asked {
    ferry_handle target;
    list questions;
} asked;

typedef struct question {
    list link;    /* in its group, or among those to all */
    asked *group; /* NULL for a broadcast */
    uint64_t token, future;
    uint32_t asker;
    bool asker_reads_bus;
    uint32_t awaited_count;
    uint32_t *awaited; /* the workers that a broadcast has not heard from */
} question;

static idmap by_token;
static map by_target;
static list to_all = LIST_INIT(to_all);
static recycler spare_questions, spare_groups;
static uint64_t last_token;

static void reply_send(uint32_t asker, bool reads_bus, uint64_t future, int code,
                       ferry_str payload) {
    record r = {
        .type = RECORD_REPLY, .code = code, .target = asker, .token = future, .payload = payload};
    if (reads_bus)
        routing_emit(&r);
    else
        routing_host->reply(asker, &r);
}

void question_refuse(const party *asker, uint64_t future, int code) {
    reply_send(asker->id, asker->reads_bus, future, code, FERRY_STR(""));
}

static asked *group_for(ferry_handle target) {
    asked *group = map_get(&by_target, map_number(&target));
    if (group) return group;
    group = recycler_take(&spare_groups, sizeof *group);
    group->target = target;
    list_init(&group->questions);
    map_put(&by_target, map_number(&group->target), group);
    return group;
}

/* A target of 0 is all workers. It has no token yet. */
static question *question_new(uint32_t asker, bool reads_bus, uint64_t future,
                              ferry_handle target) {
    question *q = recycler_take(&spare_questions, sizeof *q);
    *q = (question){.group = target ? group_for(target) : NULL,
                    .future = future,
                    .asker = asker,
                    .asker_reads_bus = reads_bus};
    list_append(q->group ? &q->group->questions : &to_all, &q->link);
    return q;
}

static question *question_open(const party *asker, uint64_t future, ferry_handle target) {
    question *q = question_new(asker->id, asker->reads_bus, future, target);
    q->token = last_token = idmap_add(&by_token, last_token, UINT64_MAX, q);
    return q;
}

static void question_await(question *q, size_t workers) {
    q->awaited_count = (uint32_t)workers;
    if (workers) q->awaited = must_alloc(workers * sizeof *q->awaited);
}

static void question_free(question *q) {
    list_remove(&q->link);
    if (!q->group)
        free(q->awaited);
    else if (list_empty(&q->group->questions))
        recycler_give(&spare_groups, map_remove(&by_target, map_number(&q->group->target)));
    idmap_remove(&by_token, q->token);
    recycler_give(&spare_questions, q);
}

static void question_close(question *q, int code, ferry_str payload) {
    reply_send(q->asker, q->asker_reads_bus, q->future, code, payload);
    question_free(q);
}

uint64_t question_to_handle(const party *asker, uint64_t future, ferry_handle target) {
    return question_open(asker, future, target)->token;
}

uint64_t question_to_all(const party *asker, uint64_t future) {
    question *q = question_open(asker, future, 0);
    question_await(q, routing_host->readers(NULL));
    routing_host->readers(q->awaited);
    if (!q->awaited_count) question_close(q, 0, FERRY_STR(""));
    return last_token;
}

static void broadcast_hear(question *q, uint32_t id, int code, ferry_str cause) {
    for (uint32_t i = 0; i < q->awaited_count; i++) {
        if (q->awaited[i] != id) continue;
        q->awaited[i] = q->awaited[--q->awaited_count];
        if (code || !q->awaited_count) question_close(q, code, code ? cause : FERRY_STR(""));
        return;
    }
}

void question_answer(const party *from, const record *reply) {
    question *q = idmap_get(&by_token, reply->token);
    if (q && q->group)
        question_close(q, reply->code, reply->payload);
    else if (q)
        broadcast_hear(q, from->id, reply->code, reply->payload);
}

void question_fail_handle(ferry_handle target, int code) {
    for (asked *group; (group = map_get(&by_target, map_number(&target)));)
        question_close(CONTAINER_OF(group->questions.next, question, link), code, FERRY_STR(""));
}

void question_fail_party(uint32_t id) {
    LIST_EACH(question, q, &to_all, link) broadcast_hear(q, id, FERRY_ELOST, FERRY_STR(""));
}

void question_pack_all(ferry_out *out) {
    ferry_put_uint(out, last_token);
    ferry_put_uint(out, by_token.count);
    size_t cursor = 0;
    for (const question *q; (q = idmap_next(&by_token, &cursor));) {
        const uint64_t fields[] = {q->token, q->future,          q->group ? q->group->target : 0,
                                   q->asker, q->asker_reads_bus, q->awaited_count};
        for (size_t i = 0; i < COUNT_OF(fields); i++) ferry_put_uint(out, fields[i]);
        for (size_t i = 0; i < q->awaited_count; i++) ferry_put_uint(out, q->awaited[i]);
    }
}

void question_unpack_all(ferry_in *in) {
    last_token = ferry_get_u64(in);
    for (uint32_t left = ferry_get_u32(in); left; left--) {
        uint64_t f[6];
        for (size_t i = 0; i < COUNT_OF(f); i++) f[i] = ferry_get_u64(in);
        question *q = question_new((uint32_t)f[3], f[4], f[1], f[2]);
        idmap_put(&by_token, q->token = f[0], q);
        question_await(q, f[5]);
        for (size_t i = 0; i < q->awaited_count; i++) q->awaited[i] = ferry_get_u32(in);
    }
}

void question_free_all(void) {
    size_t cursor = 0;
    for (question *q; (q = idmap_next(&by_token, &cursor));) question_free(q);
    idmap_fini(&by_token);
    map_fini(&by_target);
}
