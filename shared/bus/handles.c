/* Which handles exist, and which worker owns each. */
#include "shared/bus/handles.h"

enum { SERIAL_SHIFT = 24, LOW_BITS = (1 << SERIAL_SHIFT) - 1, WATCHED = 1 };

static uint32_t entry_owner(uint64_t entry) {
    return (entry & LOW_BITS) >> 1;
}

static uint64_t with_low_bits(uint64_t word, uint64_t bits) {
    return (word & ~(uint64_t)LOW_BITS) | bits;
}

ferry_handle handles_take(handles all, uint32_t owner) {
    uint64_t frees = atomic_load(&all.memory->frees);
    if (frees < atomic_load(&all.memory->full_until)) return 0;
    uint32_t index = (uint32_t)(atomic_fetch_add(&all.memory->cursor, 1) % all.capacity);
    for (uint32_t step = 0; step < all.capacity; step++, index++) {
        if (index == all.capacity) index = 0;
        uint64_t entry = atomic_load(&all.memory->entries[index]);
        uint64_t taken = with_low_bits(entry + LOW_BITS + 1, (uint64_t)owner << 1);
        if (entry_owner(entry) ||
            !atomic_compare_exchange_strong(&all.memory->entries[index], &entry, taken))
            continue;
        if (step) atomic_fetch_add(&all.memory->cursor, step);
        return with_low_bits(taken, index);
    }
    atomic_store(&all.memory->full_until, frees + 1);
    return 0;
}

void handles_note_room(handles all) {
    atomic_fetch_add(&all.memory->frees, 1);
}

/* The entry's value, or 0 if the handle has ended. */
static uint64_t entry_load(handles all, ferry_handle h) {
    if ((h & LOW_BITS) >= all.capacity) return 0;
    uint64_t entry = atomic_load(&all.memory->entries[h & LOW_BITS]);
    return entry >> SERIAL_SHIFT == h >> SERIAL_SHIFT && entry_owner(entry) ? entry : 0;
}

static bool entry_swap(handles all, ferry_handle h, uint64_t from, uint64_t to) {
    return from == to ||
           atomic_compare_exchange_strong(&all.memory->entries[h & LOW_BITS], &from, to);
}

uint32_t handles_owner(handles all, ferry_handle h) {
    return entry_owner(entry_load(all, h));
}

bool handles_watch(handles all, ferry_handle h) {
    uint64_t entry;
    while ((entry = entry_load(all, h)) && !entry_swap(all, h, entry, entry | WATCHED)) continue;
    return entry;
}

bool handles_give(handles all, ferry_handle h, uint32_t owner) {
    uint64_t entry, bits = (uint64_t)owner << 1;
    while ((entry = entry_load(all, h)) &&
           !entry_swap(all, h, entry, with_low_bits(entry, bits | (entry & WATCHED))))
        continue;
    return entry;
}

bool handles_free(handles all, ferry_handle h, bool even_if_watched) {
    uint64_t entry;
    while ((entry = entry_load(all, h)) && (even_if_watched || !(entry & WATCHED)) &&
           !entry_swap(all, h, entry, with_low_bits(entry, 0)))
        continue;
    if (entry) handles_note_room(all);
    return entry & WATCHED;
}

ferry_handle handles_next_of(handles all, uint32_t owner, uint32_t *cursor) {
    for (uint64_t used = atomic_load(&all.memory->cursor);
         *cursor < all.capacity && *cursor < used;) {
        uint64_t entry = atomic_load(&all.memory->entries[(*cursor)++]);
        if (entry_owner(entry) == owner) return with_low_bits(entry, *cursor - 1);
    }
    return 0;
}
