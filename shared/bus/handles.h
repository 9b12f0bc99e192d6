/* Which handles exist, and which worker owns each. */
#pragma once

#include <ferry.h>
#include <stdalign.h>
#include <stdatomic.h>

/* A handle is a serial number and the index of an entry. An entry is one word: the serial number,
 * the owner's id (0 if it is free), and whether anybody needs to hear of its end. Every change is
 * one compare-and-swap that checks the serial number, so no death leaves it half done.
 *
 * The owner frees an unwatched entry. A watched one is freed only by the master, as it announces
 * the end; and so is every entry of a worker that has died. So an end is announced exactly once. */
typedef struct handles_memory {
    alignas(128) _Atomic uint64_t cursor; /* where the search for a free entry goes on */
    _Atomic uint64_t frees;               /* grows after an entry is freed */
    _Atomic uint64_t full_until;          /* a search would be in vain until `frees` reaches this */
    alignas(128) _Atomic uint64_t entries[];
} handles_memory;

typedef struct handles {
    handles_memory *memory;
    uint32_t capacity;
} handles;

/* Owns the handles of a dead worker's connections while they are still on their way to another. */
enum { OWNER_IN_TRANSIT = 1, FIRST_OWNER = 2, LAST_OWNER = (1 << 23) - 1 };

/* 0 if all are in use. */
ferry_handle handles_take(handles all, uint32_t owner);

/* 0 if the handle has ended. */
uint32_t handles_owner(handles all, ferry_handle h);

/* Each returns false, and changes nothing, if the handle has ended. */
bool handles_watch(handles all, ferry_handle h);
bool handles_give(handles all, ferry_handle h, uint32_t owner);

/* Returns whether the handle is watched. Unless `even_if_watched`, it is then left as it is. */
bool handles_free(handles all, ferry_handle h, bool even_if_watched);

/* Lets the next handles_take search again. */
void handles_note_room(handles all);

/* Iterates from `*cursor` = 0 over one owner's handles, and returns 0 at the end. */
ferry_handle handles_next_of(handles all, uint32_t owner, uint32_t *cursor);
