/* The module API over the shared table: it supplies the time, and counts refusals. */
#include "shared/log/log.h"
#include "shared/memory/table.h"
#include "worker/loop/turn.h"

/* NULL in `ferry check`, and on a module's own thread. */
static table *table_enter(void) {
    table *t = &self.commons.table;
    if (UNLIKELY(!self_on_loop || !self.commons.bus)) return NULL;
    t->now = turn_now();
    return t;
}

static int table_leave(int code) {
    if (LIKELY(!code)) return 0;
    if (code == FERRY_ETOOBIG) self_count(table_too_big);
    if (code == FERRY_EFULL) {
        self_count(table_full);
        log_limited(FERRY_WARN, "the table is full: new keys are refused (table_capacity is %u)",
                    self.commons.table.capacity);
    }
    if (code == FERRY_EIO)
        log_limited(FERRY_ERROR, "the table's memory is damaged, probably by a module's stray "
                                 "write; only a restart repairs it");
    return code;
}

/* Values take turns in two rooms, so that the last value can be the next key. */
static char *room_next(size_t size) {
    static char *rooms;
    static size_t room_size, turn;
    if (UNLIKELY(size > room_size)) {
        rooms = must_resize(rooms, 2 * size);
        room_size = size;
    }
    return rooms + (turn ^= 1) * room_size;
}

int ferry_table_get(ferry_str key, ferry_str *value) {
    *value = FERRY_STR("");
    table *t = table_enter();
    if (!t) return FERRY_EROLE;
    char *room = room_next(t->entry_size);
    value->ptr = room;
    return table_leave(table_get(t, key, room, &value->len));
}

int ferry_table_set(ferry_str key, ferry_str value, uint64_t ttl) {
    table *t = table_enter();
    return t ? table_leave(table_set(t, key, value, ttl)) : FERRY_EROLE;
}

int ferry_table_compare_set(ferry_str key, const ferry_str *expected, ferry_str value,
                            uint64_t ttl) {
    table *t = table_enter();
    return t ? table_leave(table_compare_set(t, key, expected, value, ttl)) : FERRY_EROLE;
}

int ferry_table_increment(ferry_str key, int64_t amount, uint64_t ttl, int64_t *sum) {
    int64_t unwanted;
    table *t = table_enter();
    if (!t) return FERRY_EROLE;
    return table_leave(table_increment(t, key, amount, ttl, sum ? sum : &unwanted));
}

int ferry_table_delete(ferry_str key) {
    table *t = table_enter();
    return t ? table_leave(table_delete(t, key)) : FERRY_EROLE;
}

int ferry_table_expire(ferry_str key, uint64_t ttl) {
    table *t = table_enter();
    return t ? table_leave(table_expire(t, key, ttl)) : FERRY_EROLE;
}

int ferry_table_ttl(ferry_str key, uint64_t *ttl) {
    *ttl = 0;
    table *t = table_enter();
    return t ? table_leave(table_ttl(t, key, ttl)) : FERRY_EROLE;
}

void ferry_table_prefetch(const ferry_str *keys, size_t count) {
    const table *t = table_enter();
    if (t) table_prefetch(t, keys, count);
}
