/* Questions that have been put on the bus and not answered. Each ends in exactly one reply. */
#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/bus/routing.h"

#include <stdlib.h>

typedef struct question {
    list link; /* among those to the same target, or among those to all */
    uint64_t token, future;
    ferry_handle target; /* 0 for a broadcast */
    uint32_t asker;
    bool asker_reads_bus;
    uint32_t awaited_count;
    uint32_t awaited[]; /* the workers that a broadcast has not heard from */
} question;

/* The questions to one handle. */
typedef struct asked {
    ferry_handle target;
    list questions;
} asked;

static map by_token, by_target;
static list to_all = LIST_INIT(to_all);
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

static question *question_add(const question *fields) {
    question *q = must_alloc(sizeof *q + fields->awaited_count * sizeof *q->awaited);
    *q = *fields;
    map_put(&by_token, map_number(&q->token), q);
    asked *group = q->target ? map_get(&by_target, map_number(&q->target)) : NULL;
    if (q->target && !group) {
        group = must_alloc(sizeof *group);
        group->target = q->target;
        list_init(&group->questions);
        map_put(&by_target, map_number(&group->target), group);
    }
    list_append(group ? &group->questions : &to_all, &q->link);
    return q;
}

static void question_free(question *q) {
    bool last = q->target && q->link.next == q->link.prev;
    list_remove(&q->link);
    if (last) free(map_remove(&by_target, map_number(&q->target)));
    map_remove(&by_token, map_number(&q->token));
    free(q);
}

static void question_close(question *q, int code, ferry_str payload) {
    reply_send(q->asker, q->asker_reads_bus, q->future, code, payload);
    question_free(q);
}

uint64_t question_to_handle(const party *asker, uint64_t future, ferry_handle target) {
    return question_add(
               &(question){{0}, ++last_token, future, target, asker->id, asker->reads_bus, 0})
        ->token;
}

uint64_t question_to_all(const party *asker, uint64_t future) {
    question *q = question_add(&(question){{0},
                                           ++last_token,
                                           future,
                                           0,
                                           asker->id,
                                           asker->reads_bus,
                                           (uint32_t)routing_host->readers(NULL)});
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
    question *q = map_get(&by_token, map_number(&reply->token));
    if (q && q->target)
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
    for (const question *q; (q = map_next(&by_token, &cursor));) {
        const uint64_t fields[] = {q->token, q->future,          q->target,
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
        question *q =
            question_add(&(question){{0}, f[0], f[1], f[2], (uint32_t)f[3], f[4], (uint32_t)f[5]});
        for (size_t i = 0; i < q->awaited_count; i++) q->awaited[i] = ferry_get_u32(in);
    }
}

void question_free_all(void) {
    while (by_token.count) question_free(map_next(&by_token, &(size_t){0}));
    map_fini(&by_token);
    map_fini(&by_target);
}
