/* Finds expired entries when the table needs room, without searching all of it.
 *
 * Each group of entries has a word, `soonest`, that is no later than any deadline in the group, or
 * 0 if it has none. There are about as many groups as entries in one, so a refusal and a sweep both
 * cost the square root of the capacity.
 *
 * A writer lowers the word between writing a deadline and publishing its entry. A sweeper puts its
 * own negative mark there, reads every deadline in the group, published or not, and raises the word
 * only if the mark is still there. So either the sweeper sees the deadline, or the writer sees the
 * mark and replaces it. A mark counts as due, so one that a dead sweeper left costs one more sweep.
 */
#include "shared/memory/table_layout.h"

#include <sys/param.h>

enum { LONG_AGO = 1 };

void table_expiry_note(table *t, uint32_t entry, int64_t deadline) {
    _Atomic int64_t *word = &t->soonest[entry >> t->group_shift];
    atomic_thread_fence(memory_order_seq_cst);
    int64_t soonest = atomic_load(word);
    while (soonest <= 0 || soonest > deadline)
        if (atomic_compare_exchange_weak(word, &soonest, soonest < 0 ? LONG_AGO : deadline)) return;
}

/* FERRY_EUNKNOWN unless the entry is in a bucket, and expired. */
static int entry_discard(table *t, const table_entry *wanted) {
    table_cursor at;
    cursor_start(t, &at, PEEK(wanted->hash) & (t->bucket_count - 1));
    const table_entry *e;
    while ((e = cursor_entry(t, &at)) && e != wanted)
        if (!cursor_advance(t, &at)) return TABLE_AGAIN;
    if (e && deadline_passed(t, PEEK(e->deadline))) return table_chain_remove(t, &at);
    return cursor_holds(t, &at) ? FERRY_EUNKNOWN : TABLE_AGAIN;
}

static bool group_sweep(table *t, uint32_t group) {
    int64_t mark = -1 - (int64_t)table_writer_index(t), soonest = 0;
    atomic_store(&t->soonest[group], mark);
    atomic_thread_fence(memory_order_seq_cst);

    bool freed = false;
    uint32_t end = MIN((group + 1) << t->group_shift, t->entry_count);
    for (uint32_t i = group << t->group_shift; i < end; i++) {
        int64_t deadline = PEEK(t->entries[i].deadline);
        int code = deadline_passed(t, deadline) ? TABLE_AGAIN : FERRY_EUNKNOWN;
        while (code == TABLE_AGAIN) code = entry_discard(t, &t->entries[i]);
        if (!code) {
            table_writer_tidy(t);
            freed = true;
        } else if (deadline && (!soonest || deadline < soonest)) {
            soonest = deadline;
        }
    }
    atomic_compare_exchange_strong(&t->soonest[group], &mark, soonest);
    return freed;
}

bool table_expiry_sweep(table *t) {
    for (uint32_t group = 0; group <= (t->entry_count - 1) >> t->group_shift; group++) {
        int64_t soonest = PEEK(t->soonest[group]);
        if (UNLIKELY(soonest && soonest <= (int64_t)t->now) && group_sweep(t, group)) return true;
    }
    return false;
}
