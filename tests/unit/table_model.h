/* What the table's tests share: a table to try, a plain model of one, and an audit of its memory.
 */
#pragma once

#include "shared/memory/table_layout.h"
#include "tests/unit/support.h"

#include <inttypes.h>
#include <sys/mman.h>

enum { KEYS = 24, KEY_LENGTH = 6, ENTRY_SIZE = 160, START_TIME = 1000, WRITERS_USED = 16 };

static inline void *shared_zeros(size_t size) {
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static inline config sized(uint32_t capacity) {
    return (config){.table_capacity = capacity, .table_entry_size = ENTRY_SIZE};
}

static char key_names[KEYS][KEY_LENGTH + 1];

static inline ferry_str key_at(int index) {
    return (ferry_str){key_names[index], KEY_LENGTH};
}

/* An empty table, with keys that fall in its first `buckets` buckets. The secret is fixed, so that
 * a run can be repeated instruction for instruction. */
static inline table table_make(uint32_t capacity, uint32_t buckets) {
    config c = sized(capacity);
    table_front *front = shared_zeros(table_size(&c));
    for (size_t i = 0; i < COUNT_OF(front->secret); i++)
        front->secret[i] = UINT64_C(0x9e3779b97f4a7c15) * (2 * i + 1);
    table t;
    table_attach(&t, front, &c);
    t.now = START_TIME;
    for (unsigned found = 0, tried = 0; found < KEYS; tried++) {
        snprintf(key_names[found], sizeof *key_names, "k%05u", tried % 100000);
        found += (hash_bytes(&t.secret, key_at((int)found)) & (t.bucket_count - 1)) < buckets;
    }
    return t;
}

static inline void table_unmake(table *t) {
    config c = sized(t->capacity);
    munmap(t->front, table_size(&c));
}

typedef enum verb { GET, TTL, SET, COMPARE_SET, INCREMENT, EXPIRE, DELETE, VERBS } verb;

typedef struct operation {
    verb verb;
    int key;
    const char *value, *expected;
    uint64_t ttl;
    int64_t amount;
} operation;

typedef struct outcome {
    int code;
    int64_t number;
    char value[ENTRY_SIZE + 1];
} outcome;

static inline bool outcome_equal(const outcome *a, const outcome *b) {
    return a->code == b->code && a->number == b->number && strcmp(a->value, b->value) == 0;
}

/* `out` starts zeroed. */
static inline int operation_run(table *t, const operation *op, outcome *out) {
    ferry_str key = key_at(op->key), expected;
    size_t length = 0;
    switch (op->verb) {
    case GET:
        out->code = table_get(t, key, out->value, &length);
        out->value[length] = 0;
        return out->code;
    case TTL:
        return out->code = table_ttl(t, key, (uint64_t *)&out->number);
    case SET:
        return out->code = table_set(t, key, text_from(op->value), op->ttl);
    case COMPARE_SET:
        if (op->expected) expected = text_from(op->expected);
        return out->code = table_compare_set(t, key, op->expected ? &expected : NULL,
                                             text_from(op->value), op->ttl);
    case INCREMENT:
        return out->code = table_increment(t, key, op->amount, op->ttl, &out->number);
    case EXPIRE:
        return out->code = table_expire(t, key, op->ttl);
    default:
        return out->code = table_delete(t, key);
    }
}

typedef struct model_key {
    bool present;
    uint64_t deadline;
    char value[ENTRY_SIZE + 1];
} model_key;

typedef struct model {
    uint32_t capacity;
    uint64_t now;
    model_key keys[KEYS];
} model;

static inline int model_store(model *m, model_key *k, const char *value, uint64_t ttl) {
    uint32_t others = 0;
    for (int i = 0; i < KEYS; i++) others += m->keys[i].present && &m->keys[i] != k;
    if (KEY_LENGTH + strlen(value) > ENTRY_SIZE) return FERRY_ETOOBIG;
    if (others == m->capacity) return FERRY_EFULL;
    memmove(k->value, value, strlen(value) + 1);
    k->present = true;
    if (ttl != FERRY_TTL_KEEP) k->deadline = ttl ? m->now + ttl : 0;
    return 0;
}

static inline int model_increment(model *m, model_key *k, const operation *op, outcome *out) {
    char text[32];
    int64_t number = strtoll(k->value, NULL, 10);
    snprintf(text, sizeof text, "%" PRId64, number);
    if (k->present && strcmp(text, k->value)) return FERRY_EARGS;
    if (__builtin_add_overflow(number, op->amount, &number)) return FERRY_EARGS;
    snprintf(text, sizeof text, "%" PRId64, number);
    int code = model_store(m, k, text, k->present ? FERRY_TTL_KEEP : op->ttl);
    if (!code) out->number = number;
    return code;
}

static inline int model_decide(model *m, const operation *op, outcome *out) {
    model_key *k = &m->keys[op->key];
    if (op->verb == SET) return model_store(m, k, op->value, op->ttl);
    if (op->verb == INCREMENT) return model_increment(m, k, op, out);
    if (op->verb == COMPARE_SET) {
        bool same = op->expected ? k->present && !strcmp(k->value, op->expected) : !k->present;
        return same ? model_store(m, k, op->value, op->ttl) : FERRY_ECONFLICT;
    }
    if (!k->present) return FERRY_EUNKNOWN;
    if (op->verb == EXPIRE) return model_store(m, k, k->value, op->ttl);
    if (op->verb == GET) memcpy(out->value, k->value, sizeof out->value);
    if (op->verb == TTL && k->deadline) out->number = (int64_t)(k->deadline - m->now);
    if (op->verb == DELETE) *k = (model_key){0};
    return 0;
}

static inline outcome model_run(model *m, const operation *op) {
    for (int i = 0; i < KEYS; i++)
        if (m->keys[i].deadline && m->keys[i].deadline <= m->now) m->keys[i] = (model_key){0};
    outcome out = {0};
    out.code = model_decide(m, op, &out);
    return out;
}

static inline void audit_visit(const table *t, bool *seen, uint32_t entry) {
    REQUIRE(entry && entry < t->entry_count && !seen[entry]);
    seen[entry] = true;
}

static inline void audit_bucket(const table *t, bool *seen, uint32_t chain) {
    uint32_t first = link_entry(t->chains[chain].first);
    for (uint32_t i = first; i; i = link_entry(t->entries[i].next)) {
        const table_entry *e = &t->entries[i];
        audit_visit(t, seen, i);
        REQUIRE((e->hash & (t->bucket_count - 1)) == chain);
        int64_t soonest = t->soonest[i >> t->group_shift];
        REQUIRE(!e->deadline || (soonest && soonest <= e->deadline));
        for (uint32_t j = first; j != i; j = link_entry(t->entries[j].next))
            REQUIRE(t->entries[j].hash != e->hash); /* the tests' keys differ in their hashes */
    }
}

/* With no writer at work: every entry is in exactly one place, no key is there twice, and a sweep
 * would find every deadline. */
static inline void table_audit(const table *t) {
    bool *seen = must_alloc(t->entry_count);
    for (uint32_t chain = 0; chain <= t->bucket_count; chain++)
        REQUIRE(!(t->chains[chain].stamp & STAMP_PENDING));
    for (uint32_t chain = 0; chain < t->bucket_count; chain++) audit_bucket(t, seen, chain);

    uint64_t link = t->chains[t->bucket_count].first;
    for (uint32_t i = 0; (i = link ? link_entry(link) : (i + 1) % (t->capacity + 1));) {
        audit_visit(t, seen, i);
        REQUIRE(!t->entries[i].deadline);
        link = t->entries[i].next;
    }
    table view = *t;
    for (int i = 0; i < WRITERS_USED; i++) {
        view.writer = &t->front->writers[i];
        table_holding held = table_writer_holding(&view);
        audit_visit(t, seen, held.spare);
        REQUIRE(!held.extra && !t->entries[held.spare].deadline);
    }
    for (uint32_t i = 1; i <= t->capacity + WRITERS_USED; i++) REQUIRE(seen[i]);
    free(seen);
}
