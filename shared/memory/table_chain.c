/* Moves the table's entries between chains and writers, one recoverable step at a time. */
#include "shared/memory/table_layout.h"

#include <unistd.h>

static _Atomic uint64_t *chain_link(const table *t, uint32_t chain, uint32_t previous) {
    return previous ? &t->entries[previous].next : &t->chains[chain].first;
}

static bool word_swap(_Atomic uint64_t *word, uint64_t from, uint64_t to) {
    return atomic_compare_exchange_strong(word, &from, to);
}

static void chain_help(const table *t, uint32_t chain, uint64_t stamp) {
    uint64_t serial = stamp >> STAMP_SERIAL_SHIFT;
    table_writer *writer = &t->front->writers[(stamp >> 1) % TABLE_WRITERS];
    const table_plan *plan = &writer->plans[serial & 1];
    uint64_t from = PEEK(plan->from), to = PEEK(plan->to);
    uint32_t previous = PEEK(plan->previous);
    if (!cursor_holds(t, &(table_cursor){.stamp = stamp, .chain = chain})) return;

    if (previous < t->entry_count) word_swap(chain_link(t, chain, previous), from, to);
    word_swap(&writer->serial, serial - 1, serial);
    word_swap(&t->chains[chain].stamp, stamp, stamp - STAMP_PENDING);
}

uint64_t table_chain_settle(const table *t, uint32_t chain) {
    uint64_t stamp;
    while ((stamp = atomic_load(&t->chains[chain].stamp)) & STAMP_PENDING)
        chain_help(t, chain, stamp);
    return stamp;
}

/* Points the cursor's link at `target`, and leaves the writer holding `after`; or does neither. */
static int chain_change(table *t, const table_cursor *at, uint32_t target, table_holding after) {
    uint64_t serial = PEEK(t->writer->serial) + 1, to = link_changed(at->link, target);
    table_plan *plan = &t->writer->plans[serial & 1];
    POKE(plan->from, at->link);
    POKE(plan->to, to);
    POKE(plan->chain, at->chain);
    POKE(plan->previous, at->previous);
    POKE(plan->spare, after.spare);
    POKE(plan->extra, after.extra);

    _Atomic uint64_t *word = &t->chains[at->chain].stamp;
    uint64_t stamp = serial << STAMP_SERIAL_SHIFT | table_writer_index(t) << 1;
    if (!word_swap(word, at->stamp, stamp | STAMP_PENDING)) return TABLE_AGAIN;

    word_swap(chain_link(t, at->chain, at->previous), at->link, to);
    atomic_store_explicit(&t->writer->serial, serial, memory_order_release);
    word_swap(word, stamp | STAMP_PENDING, stamp);
    /* Whoever sees the entries or the plan written again must also see the new stamp. */
    atomic_thread_fence(memory_order_release);
    return 0;
}

/* For an entry that this writer holds. */
static void entry_point(table *t, uint32_t entry, uint32_t target) {
    POKE(t->entries[entry].next, link_changed(PEEK(t->entries[entry].next), target));
}

int table_chain_publish(table *t, const table_cursor *at) {
    table_holding held = table_writer_holding(t);
    uint32_t old = link_entry(at->link);
    entry_point(t, held.spare, old ? link_entry(PEEK(t->entries[old].next)) : 0);
    table_holding after = old ? (table_holding){old, held.extra} : (table_holding){held.extra, 0};
    return chain_change(t, at, held.spare, after);
}

int table_chain_remove(table *t, const table_cursor *at) {
    uint32_t old = link_entry(at->link);
    return chain_change(t, at, link_entry(PEEK(t->entries[old].next)),
                        (table_holding){table_writer_holding(t).spare, old});
}

/* Where a link of the free chain leads. `owner` is its entry, or 0 for the first. */
static uint32_t free_successor(const table *t, uint32_t owner, uint64_t link) {
    if (!link) return owner < t->capacity ? owner + 1 : 0;
    return link_entry(link) < t->entry_count ? link_entry(link) : 0;
}

bool table_writer_reserve(table *t) {
    for (;;) {
        table_cursor at;
        cursor_start(t, &at, t->bucket_count);
        uint32_t entry = free_successor(t, 0, at.link);
        if (!entry) return false;
        uint32_t next = free_successor(t, entry, PEEK(t->entries[entry].next));
        if (!chain_change(t, &at, next, (table_holding){table_writer_holding(t).spare, entry}))
            return true;
    }
}

void table_writer_tidy(table *t) {
    table_holding held = table_writer_holding(t);
    POKE(t->entries[held.spare].deadline, 0);
    if (LIKELY(!held.extra)) return;
    POKE(t->entries[held.extra].deadline, 0);
    table_cursor at;
    do {
        cursor_start(t, &at, t->bucket_count);
        entry_point(t, held.extra, free_successor(t, 0, at.link));
    } while (chain_change(t, &at, held.extra, (table_holding){held.spare, 0}));
}

int table_writer_claim(table *t) {
    pid_t pid = getpid();
    for (uint32_t i = 0; i < TABLE_WRITERS; i++) {
        if (!atomic_compare_exchange_strong(&t->front->pids[i], &(pid_t){0}, pid)) continue;
        t->writer = &t->front->writers[i];
        return 0;
    }
    return FERRY_EBUSY;
}

void table_release(table *t, pid_t dead) {
    for (uint32_t i = 0; i < TABLE_WRITERS; i++) {
        if (atomic_load(&t->front->pids[i]) != dead) continue;
        table heir = *t;
        heir.writer = &t->front->writers[i];
        for (size_t parity = 0; parity < COUNT_OF(heir.writer->plans); parity++) {
            uint32_t chain = PEEK(heir.writer->plans[parity].chain);
            if (chain <= t->bucket_count) table_chain_settle(t, chain);
        }
        table_writer_tidy(&heir);
        atomic_store(&t->front->pids[i], 0);
    }
}
