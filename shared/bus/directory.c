/* Which worker owns each actor. An entry outlives a crash, to tell the next incarnation of it. */
#include "shared/base/clock.h"
#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/bus/routing.h"

#include <stdlib.h>
#include <sys/param.h>

/* A singleton that is lost soon after it opened may be the cause, and each new owner would go the
 * same way. So from the second time on it waits, twice as long each time. */
enum { STABLE_AFTER_MS = 5000, FIRST_BACKOFF_MS = 250, MOST_DOUBLINGS = 7 };

typedef struct listing {
    list link;           /* a singleton that waits for an owner is on that list */
    ferry_handle handle; /* 0 after a crash */
    party *owner;        /* NULL then, and while it is in transit from a dead worker */
    uint64_t tasks;      /* sent to this handle */
    int flags;
    int generation;        /* the newest that has it as a singleton */
    uint32_t early_losses; /* in a row */
    uint64_t opened_at, reopens_at;
    size_t key_length;
    char key[];
} listing;

static map by_key, by_handle;
static list homeless = LIST_INIT(homeless);

static ferry_str listing_key(const listing *l) {
    return (ferry_str){l->key, l->key_length};
}

static listing *listing_new(ferry_str key) {
    listing *l = must_alloc(sizeof *l + key.len);
    list_init(&l->link);
    l->key_length = key.len;
    memcpy(l->key, key.ptr, key.len);
    map_put(&by_key, listing_key(l), l);
    return l;
}

static void listing_own(listing *l, party *owner) {
    if (l->owner) l->owner->actors--;
    if ((l->owner = owner)) owner->actors++;
}

static void listing_settle(listing *l, ferry_handle h, party *owner) {
    l->handle = h;
    l->opened_at = clock_ms();
    listing_own(l, owner);
    list_remove(&l->link);
    map_put(&by_handle, map_number(&l->handle), l);
}

static void listing_unsettle(listing *l, int code) {
    ferry_handle h = l->handle;
    map_remove(&by_handle, map_number(&h));
    listing_own(l, NULL);
    l->handle = l->tasks = 0;
    routing_end_handle(h, code);
}

/* New code starts with a clean record. */
static void listing_make_singleton(listing *l, int generation) {
    if (generation <= l->generation) return;
    l->flags |= ACTOR_SINGLETON;
    l->generation = generation;
    l->early_losses = 0;
}

static void listing_back_off(listing *l) {
    uint64_t now = clock_ms();
    if (now - l->opened_at >= STABLE_AFTER_MS) l->early_losses = 0;
    uint32_t before = l->early_losses++;
    l->reopens_at =
        before ? now + ((uint64_t)FIRST_BACKOFF_MS << MIN(before - 1, MOST_DOUBLINGS)) : 0;
    list_append(&homeless, &l->link);
}

ferry_handle directory_find(const party *sender, ferry_str key, int singleton_of, bool *later) {
    listing *l = map_get(&by_key, key);
    if (l && l->handle) {
        listing_make_singleton(l, singleton_of);
        return l->handle;
    }
    if (l && singleton_of && singleton_of <= l->generation && clock_ms() < l->reopens_at) return 0;

    party *owner = routing_host->place(sender, later);
    ferry_handle h = owner ? handles_take(routing_commons.handles, owner->id) : 0;
    /* The handles are shared memory, and if that is damaged they can give one out twice. */
    if (!h || map_get(&by_handle, map_number(&h))) return 0;
    if (!l) l = listing_new(key);
    listing_make_singleton(l, singleton_of);
    handles_watch(routing_commons.handles, h); /* its owner waits to see it go */
    listing_settle(l, h, owner);
    routing_emit(&(record){.type = RECORD_CREATE,
                           .code = l->flags,
                           .target = h,
                           .token = owner->id,
                           .key = listing_key(l)});
    return h;
}

void directory_count_task(ferry_handle h) {
    listing *l = map_get(&by_handle, map_number(&h));
    if (l) l->tasks++;
}

/* If a task is still on its way, the actor keeps its handle, and that task starts it again. */
void directory_release(const party *from, ferry_handle h, uint64_t tasks_seen, bool lost) {
    listing *l = map_get(&by_handle, map_number(&h));
    if (!l || l->owner != from || tasks_seen < l->tasks) return;
    if (lost) {
        directory_reset(h);
        return;
    }
    listing_unsettle(l, FERRY_EGONE);
    free(map_remove(&by_key, listing_key(l)));
}

void directory_hand_over(ferry_handle h, party *to) {
    listing *l = map_get(&by_handle, map_number(&h));
    if (l) listing_own(l, to);
}

void directory_reset(ferry_handle h) {
    listing *l = map_get(&by_handle, map_number(&h));
    if (!l) return;
    listing_unsettle(l, FERRY_ELOST);
    l->flags |= ACTOR_WAS_RESET;
    if (l->flags & ACTOR_SINGLETON) listing_back_off(l);
}

void directory_reset_party(party *p) {
    size_t cursor = 0;
    for (const listing *l; p->actors && (l = map_next(&by_key, &cursor));)
        if (l->owner == p) directory_reset(l->handle);
}

void directory_restart_singletons(void) {
    bool later;
    LIST_EACH(listing, l, &homeless, link)
        directory_find(NULL, listing_key(l), l->generation, &later);
}

void directory_pack(ferry_out *out) {
    ferry_put_uint(out, by_key.count);
    size_t cursor = 0;
    for (const listing *l; (l = map_next(&by_key, &cursor));) {
        ferry_put_bin(out, listing_key(l));
        ferry_put_int(out, l->flags);
        ferry_put_int(out, l->generation);
        ferry_put_uint(out, l->tasks);
        ferry_put_uint(out, l->handle);
        ferry_put_uint(out, l->owner ? l->owner->id : 0);
    }
}

void directory_unpack(ferry_in *in) {
    for (uint32_t left = ferry_get_u32(in); left; left--) {
        listing *l = listing_new(ferry_get_str(in));
        l->flags = ferry_get_i32(in);
        l->generation = ferry_get_i32(in);
        l->tasks = ferry_get_u64(in);
        ferry_handle h = ferry_get_u64(in);
        party *owner = routing_host->find(ferry_get_u32(in));
        if (h)
            listing_settle(l, h, owner);
        else if (l->flags & ACTOR_SINGLETON)
            list_append(&homeless, &l->link);
    }
}

void directory_free(void) {
    size_t cursor = 0;
    for (listing *l; (l = map_next(&by_key, &cursor));) free(l);
    list_init(&homeless);
    map_fini(&by_key);
    map_fini(&by_handle);
}
