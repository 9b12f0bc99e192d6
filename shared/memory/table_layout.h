/* The table's shared memory, and the steps that its three files build on. */
#pragma once

#include "shared/base/must.h"
#include "shared/memory/table.h"

#include <stdalign.h>
#include <stdatomic.h>

/* An entry is in a bucket's chain, in the free chain, or held by one writer. Chains draw on one
 * pool, so any `capacity` keys fit. Every change, to a bucket or to the free chain, sets one link:
 *
 *   1. The writer reads the chain's stamp, walks the chain, fills its spare entry, and writes a
 *      plan: the link, its old and new values, and which entries the writer holds afterwards.
 *   2. One compare-and-swap replaces the stamp that it read with one that names the plan and is
 *      PENDING. This is the moment of the change. If it fails, nobody has seen the plan.
 *   3. The plan is carried out: the link is set, the writer's `serial` advances, PENDING is
 * cleared.
 *
 * Any process may be killed or stopped at any instruction, because:
 *
 * - Nobody waits. Whoever meets a PENDING stamp does step 3 itself, and a step is repeated only
 * when another process has completed one.
 * - A late helper does no harm. It uses a plan only if the stamp is still PENDING after the plan is
 *   read, and its three writes are compare-and-swaps from values that do not come back: stamps and
 *   serials never repeat, and a link only after 2^38 changes of that one link.
 * - No value is torn. An entry's content is written only while a writer holds it, and it leaves a
 *   chain only by a change of the stamp. A reader believes nothing until it has seen the same stamp
 *   again, and until then uses what it reads only within bounds.
 * - No key appears twice and no increment is lost, because step 2 succeeds only if the whole chain
 *   is as the writer saw it.
 * - Nothing leaks. A writer holds what the plan with its `serial` says, so the step that moves an
 *   entry also records its owner. After waitpid the master does step 3 for the writer's last two
 *   plans, and frees its extra entry. The spare goes to the next writer in that place.
 *
 * A writer holds an extra entry only while it adds or removes a key, so until it goes on or is
 * reaped, that one key counts against the capacity. */
typedef struct table_chain {
    _Atomic uint64_t stamp; /* serial << 13 | writer << 1 | PENDING */
    _Atomic uint64_t first; /* a link */
} table_chain;

enum { STAMP_PENDING = 1, STAMP_SERIAL_SHIFT = 13 };
_Static_assert(TABLE_WRITERS * 2 == 1 << STAMP_SERIAL_SHIFT, "a stamp names any writer");

/* A link is changes << 26 | WRITTEN | entry, and entry 0 ends a chain. In the free chain, a link
 * that was never written leads to the next entry in memory. */
enum { LINK_WRITTEN = 1 << 25, LINK_ENTRY = LINK_WRITTEN - 1 };
_Static_assert(TABLE_MOST_ENTRIES + TABLE_WRITERS <= LINK_ENTRY, "a link names any entry");

enum { ENTRY_INLINE_BYTES = 100 };

/* The key and then the value lie in `bytes` if they fit, and otherwise in the entry's annex. */
typedef struct table_entry {
    alignas(128) _Atomic uint64_t next; /* a link */
    _Atomic int64_t deadline;           /* 0: none */
    _Atomic uint32_t hash, key_length, value_length;
    char bytes[ENTRY_INLINE_BYTES];
} table_entry;

typedef struct table_plan {
    _Atomic uint64_t from, to;
    _Atomic uint32_t chain, previous; /* the link is that entry's, or with 0 the chain's first */
    _Atomic uint32_t spare, extra;    /* a spare of 0 is the one that the writer starts with */
} table_plan;

/* Its process writes the plans. A helper may advance `serial`. */
typedef struct table_writer {
    alignas(128) _Atomic uint64_t serial; /* of the last plan carried out */
    table_plan plans[2];                  /* by the parity of their serials */
} table_writer;

typedef struct table_front {
    _Atomic uint64_t secret[3];        /* the first process to attach sets each word */
    _Atomic pid_t pids[TABLE_WRITERS]; /* a process claims a 0, and the master puts it back */
    table_writer writers[TABLE_WRITERS];
} table_front;

#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* A step's answer when its chain has changed, so that the operation must look again. */
enum { TABLE_AGAIN = 1 };

/* A link, as it was under one stamp of its chain. */
typedef struct table_cursor {
    uint64_t stamp, link;
    uint32_t chain, previous, steps;
} table_cursor;

typedef struct table_holding {
    uint32_t spare, extra;
} table_holding;

static inline uint32_t link_entry(uint64_t link) {
    return link & LINK_ENTRY;
}

static inline uint64_t link_changed(uint64_t link, uint32_t entry) {
    return ((link | LINK_WRITTEN | LINK_ENTRY) + 1) | LINK_WRITTEN | entry;
}

/* Carries out the chain's pending plan, if it has one, and returns a stamp that is not PENDING. */
uint64_t table_chain_settle(const table *t, uint32_t chain);

static inline void cursor_start(const table *t, table_cursor *at, uint32_t chain) {
    at->stamp = atomic_load_explicit(&t->chains[chain].stamp, memory_order_acquire);
    if (UNLIKELY(at->stamp & STAMP_PENDING)) at->stamp = table_chain_settle(t, chain);
    at->link = PEEK(t->chains[chain].first);
    at->chain = chain;
    at->previous = at->steps = 0;
}

/* Whether everything read since the cursor started is true. */
static inline bool cursor_holds(const table *t, const table_cursor *at) {
    atomic_thread_fence(memory_order_acquire);
    return PEEK(t->chains[at->chain].stamp) == at->stamp;
}

/* The entry that the link leads to. NULL at the chain's end, and where the link cannot be right. */
static inline table_entry *cursor_entry(const table *t, const table_cursor *at) {
    uint32_t entry = link_entry(at->link);
    return entry && entry < t->entry_count && at->steps < t->capacity ? &t->entries[entry] : NULL;
}

/* Steps over cursor_entry, and returns cursor_holds. */
static inline bool cursor_advance(const table *t, table_cursor *at) {
    at->previous = link_entry(at->link);
    at->link = PEEK(t->entries[at->previous].next);
    at->steps++;
    return cursor_holds(t, at);
}

static inline bool deadline_passed(const table *t, int64_t deadline) {
    return deadline && (uint64_t)deadline <= t->now;
}

/* Claims a writer's place for this process. The steps below need one. */
int table_writer_claim(table *t);

static inline uint32_t table_writer_index(const table *t) {
    return (uint32_t)(t->writer - t->front->writers);
}

static inline table_holding table_writer_holding(const table *t) {
    const table_plan *last = &t->writer->plans[PEEK(t->writer->serial) & 1];
    uint32_t spare = PEEK(last->spare), extra = PEEK(last->extra);
    if (!spare || spare >= t->entry_count) spare = t->capacity + 1 + table_writer_index(t);
    return (table_holding){spare, extra < t->entry_count ? extra : 0};
}

/* Takes a free entry as the extra one. Returns false if there is none. */
bool table_writer_reserve(table *t);

/* Ends an operation: frees the extra entry, and leaves no deadline in an entry that has no key. */
void table_writer_tidy(table *t);

/* Each returns 0 or TABLE_AGAIN. The first puts the spare in place of the cursor's entry, which
 * becomes the spare; at the chain's end, the extra entry does. The second takes the cursor's entry
 * out as the extra one, and so needs a tidy writer. */
int table_chain_publish(table *t, const table_cursor *at);
int table_chain_remove(table *t, const table_cursor *at);

/* Follows the writing of an entry's deadline, before the entry is published. */
void table_expiry_note(table *t, uint32_t entry, int64_t deadline);

/* Frees some expired entries, and returns false if it found none. Needs a tidy writer. */
bool table_expiry_sweep(table *t);
