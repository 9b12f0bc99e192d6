/* The table's operations. Each looks its key up, decides, and starts over if the key's chain has
 * changed meanwhile. */
#include "shared/memory/table_layout.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"

#include <sys/param.h>
#include <sys/random.h>

enum { PREFETCH_MOST = 32, BACK_OFF_PAUSES = 128 };
enum { DECIMAL_MOST = 20 }; /* "-9223372036854775808" */

static size_t layout_take(size_t *size, size_t count, size_t each) {
    size_t offset = *size;
    *size += roundup(count * each, alignof(table_entry));
    return offset;
}

typedef struct layout {
    size_t soonest, chains, entries, annexes, size;
} layout;

/* Entry 0 is unused, and each writer's first spare comes after the entries that start free. */
static layout layout_make(table *t, const config *c) {
    unsigned order = 64 - (unsigned)__builtin_clzll((c->table_capacity - 1) | 1);
    *t = (table){.capacity = (uint32_t)c->table_capacity,
                 .entry_size = (uint32_t)c->table_entry_size,
                 .entry_count = (uint32_t)c->table_capacity + 1 + TABLE_WRITERS,
                 .bucket_count = 1U << order,
                 .group_shift = MAX(order / 2, 4)};
    layout l = {.size = sizeof(table_front)};
    l.soonest = layout_take(&l.size, (t->entry_count >> t->group_shift) + 1, sizeof *t->soonest);
    l.chains = layout_take(&l.size, t->bucket_count + 1, sizeof(table_chain));
    l.entries = layout_take(&l.size, t->entry_count, sizeof(table_entry));
    l.annexes = layout_take(&l.size, t->entry_count, t->entry_size);
    return l;
}

size_t table_size(const config *c) {
    return layout_make(&(table){0}, c).size;
}

void table_attach(table *t, void *memory, const config *c) {
    layout l = layout_make(t, c);
    char *base = memory;
    t->front = memory;
    t->soonest = (_Atomic int64_t *)(base + l.soonest);
    t->chains = (table_chain *)(base + l.chains);
    t->entries = (table_entry *)(base + l.entries);
    t->annexes = base + l.annexes;

    hash_key offer;
    MUST(getrandom(&offer, sizeof offer, 0) == sizeof offer);
    for (size_t i = 0; i < COUNT_OF(offer.word); i++) {
        atomic_compare_exchange_strong(&t->front->secret[i], &(uint64_t){0}, offer.word[i] | 1);
        t->secret.word[i] = atomic_load(&t->front->secret[i]);
    }
}

static char *entry_bytes(const table *t, table_entry *e, size_t length) {
    if (LIKELY(length <= ENTRY_INLINE_BYTES)) return e->bytes;
    return t->annexes + (size_t)(e - t->entries) * t->entry_size;
}

/* What a look for a key has found. The cursor is before the key's entry, or at its chain's end. */
typedef struct lookup {
    ferry_str key;
    uint32_t hash;
    table_cursor at;
    bool live;        /* it is there, and has not expired */
    int64_t deadline; /* 0 unless it is live */
    ferry_str value;  /* in shared memory, and true only while the cursor holds */
} lookup;

static inline bool lookup_match(const table *t, lookup *l, table_entry *e) {
    if (PEEK(e->hash) != l->hash || PEEK(e->key_length) != l->key.len) return false;
    size_t value_length = PEEK(e->value_length), length = l->key.len + value_length;
    if (UNLIKELY(length > t->entry_size)) return false;
    const char *bytes = entry_bytes(t, e, length);
    if (!text_equal((ferry_str){bytes, l->key.len}, l->key)) return false;

    int64_t deadline = PEEK(e->deadline);
    l->live = !deadline_passed(t, deadline);
    l->deadline = l->live ? deadline : 0;
    l->value = (ferry_str){bytes + l->key.len, value_length};
    return true;
}

static inline int lookup_try(const table *t, lookup *l) {
    l->live = false;
    l->deadline = 0;
    cursor_start(t, &l->at, l->hash & (t->bucket_count - 1));
    table_entry *e;
    while ((e = cursor_entry(t, &l->at)) && !lookup_match(t, l, e))
        if (!cursor_advance(t, &l->at)) return TABLE_AGAIN;
    if (!cursor_holds(t, &l->at)) return TABLE_AGAIN;
    return e || !link_entry(l->at.link) ? 0 : FERRY_EIO;
}

static int lookup_run(const table *t, lookup *l, ferry_str key) {
    int code;
    l->key = key;
    l->hash = (uint32_t)hash_bytes(&t->secret, key);
    while (UNLIKELY((code = lookup_try(t, l)) == TABLE_AGAIN)) continue;
    return code;
}

/* The same for a key that must be there. */
static int lookup_live(const table *t, lookup *l, ferry_str key) {
    int code = lookup_run(t, l, key);
    return code || l->live ? code : FERRY_EUNKNOWN;
}

static void bytes_copy(char *to, ferry_str from) {
    /* In damaged memory, a value may lie in the very entry that it is copied to. */
    if (from.len) memmove(to, from.ptr, from.len);
}

static int room_reserve(table *t) {
    for (bool hopeful = true; !table_writer_reserve(t); hopeful = table_expiry_sweep(t))
        if (!hopeful) return FERRY_EFULL;
    return 0;
}

static int64_t deadline_after(const table *t, const lookup *l, uint64_t ttl) {
    if (ttl == FERRY_TTL_KEEP) return l->deadline;
    return ttl ? (int64_t)(t->now + MIN(ttl, INT64_MAX - t->now)) : 0;
}

/* Gives the key that value, if its chain is still as the lookup found it. */
static int lookup_store(table *t, const lookup *l, ferry_str value, uint64_t ttl) {
    if (UNLIKELY(value.len > t->entry_size || l->key.len > t->entry_size - value.len))
        return FERRY_ETOOBIG;
    if (UNLIKELY(!t->writer) && table_writer_claim(t)) return FERRY_EBUSY;
    if (!link_entry(l->at.link) && room_reserve(t))
        return cursor_holds(t, &l->at) ? FERRY_EFULL : TABLE_AGAIN;

    uint32_t spare = table_writer_holding(t).spare;
    table_entry *e = &t->entries[spare];
    int64_t deadline = deadline_after(t, l, ttl);
    char *bytes = entry_bytes(t, e, l->key.len + value.len);
    bytes_copy(bytes, l->key);
    bytes_copy(bytes + l->key.len, value);
    POKE(e->hash, l->hash);
    POKE(e->key_length, (uint32_t)l->key.len);
    POKE(e->value_length, (uint32_t)value.len);
    POKE(e->deadline, deadline);
    if (deadline) table_expiry_note(t, spare, deadline);

    int code = table_chain_publish(t, &l->at);
    table_writer_tidy(t);
    return code;
}

/* The loser of a race stands back, so that the winner gets some changes done with the key's cache
 * lines to itself. */
static bool must_retry(int code) {
    if (LIKELY(code != TABLE_AGAIN)) return false;
    for (int i = 0; i < BACK_OFF_PAUSES; i++) clock_pause();
    return true;
}

int table_get(table *t, ferry_str key, char *room, size_t *length) {
    lookup l;
    do {
        int code = lookup_live(t, &l, key);
        if (code) return code;
        bytes_copy(room, l.value);
    } while (UNLIKELY(!cursor_holds(t, &l.at)));
    *length = l.value.len;
    return 0;
}

int table_ttl(table *t, ferry_str key, uint64_t *ttl) {
    lookup l;
    int code = lookup_live(t, &l, key);
    *ttl = !code && l.deadline ? (uint64_t)l.deadline - t->now : 0;
    return code;
}

int table_set(table *t, ferry_str key, ferry_str value, uint64_t ttl) {
    lookup l;
    int code;
    do {
        if (!(code = lookup_run(t, &l, key))) code = lookup_store(t, &l, value, ttl);
    } while (must_retry(code));
    return code;
}

static bool lookup_shows(const lookup *l, const ferry_str *expected) {
    if (!expected || !l->live) return !expected && !l->live;
    return ferry_str_equal(l->value, *expected);
}

int table_compare_set(table *t, ferry_str key, const ferry_str *expected, ferry_str value,
                      uint64_t ttl) {
    lookup l;
    int code;
    do {
        if ((code = lookup_run(t, &l, key))) break;
        if (lookup_shows(&l, expected))
            code = lookup_store(t, &l, value, ttl);
        else
            code = cursor_holds(t, &l.at) ? FERRY_ECONFLICT : TABLE_AGAIN;
    } while (must_retry(code));
    return code;
}

static ferry_str decimal_print(int64_t number, char room[DECIMAL_MOST]) {
    room[0] = '-';
    uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
    return (ferry_str){room, (size_t)(text_put_number(room + (number < 0), size, 10) - room)};
}

/* Takes only what decimal_print gives. */
static bool decimal_parse(ferry_str text, int64_t *number) {
    bool negative = text.len && text.ptr[0] == '-';
    ferry_str digits = text_after(text, negative);
    if (!digits.len || digits.len >= DECIMAL_MOST || (digits.ptr[0] == '0' && text.len > 1))
        return false;
    uint64_t size = 0;
    for (size_t i = 0; i < digits.len; i++) {
        unsigned digit = (unsigned)(digits.ptr[i] - '0');
        if (digit > 9) return false;
        size = size * 10 + digit;
    }
    *number = (int64_t)(negative ? -size : size);
    return size <= (uint64_t)INT64_MAX + negative;
}

int table_increment(table *t, ferry_str key, int64_t amount, uint64_t ttl, int64_t *sum) {
    lookup l;
    int code;
    int64_t number;
    char room[DECIMAL_MOST];
    do {
        if ((code = lookup_run(t, &l, key))) return code;
        number = 0;
        if ((l.live && !decimal_parse(l.value, &number)) ||
            __builtin_add_overflow(number, amount, &number))
            code = cursor_holds(t, &l.at) ? FERRY_EARGS : TABLE_AGAIN;
        else
            code = lookup_store(t, &l, decimal_print(number, room), l.live ? FERRY_TTL_KEEP : ttl);
    } while (must_retry(code));
    if (!code) *sum = number;
    return code;
}

int table_expire(table *t, ferry_str key, uint64_t ttl) {
    lookup l;
    int code;
    do {
        if (!(code = lookup_live(t, &l, key))) code = lookup_store(t, &l, l.value, ttl);
    } while (must_retry(code));
    return code;
}

int table_delete(table *t, ferry_str key) {
    if (!t->writer && table_writer_claim(t)) return FERRY_EBUSY;
    lookup l;
    int code;
    do {
        if (!(code = lookup_live(t, &l, key))) code = table_chain_remove(t, &l.at);
    } while (must_retry(code));
    table_writer_tidy(t);
    return code;
}

void table_prefetch(const table *t, const ferry_str *keys, size_t count) {
    const table_chain *chains[PREFETCH_MOST];
    count = MIN(count, PREFETCH_MOST);
    for (size_t i = 0; i < count; i++) {
        chains[i] = &t->chains[hash_bytes(&t->secret, keys[i]) & (t->bucket_count - 1)];
        __builtin_prefetch(chains[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t entry = link_entry(PEEK(chains[i]->first));
        if (entry < t->entry_count) __builtin_prefetch(&t->entries[entry]);
    }
}
