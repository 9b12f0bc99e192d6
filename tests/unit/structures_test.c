/* The buffer, the maps, the timer wheel and the arena, each against a plain array. */
#include "shared/base/buffer.h"
#include "shared/base/idmap.h"
#include "shared/base/map.h"
#include "shared/memory/arena.h"
#include "tests/unit/support.h"
#include "worker/loop/wheel.h"

#include <sys/mman.h>
#include <sys/param.h>

TEST_EACH(a_buffer_is_a_queue_of_bytes, 4) {
    static char stream[1 << 22];
    random_seed(_i);
    if (_i % 2) buffer_pool_start(SIZE_MAX);
    for (size_t i = 0; i < sizeof stream; i++) stream[i] = (char)(i * 31 + i / 251);
    buffer b = {0};
    for (size_t head = 0, tail = 0; tail < sizeof stream - 65536;) {
        size_t size = random_scaled(14), held = tail - head;
        switch (random_below(5)) {
        case 0:
            REQUIRE(!buffer_append(&b, stream + tail, size));
            tail += size;
            break;
        case 1:
            memcpy(buffer_reserve(&b, size), stream + tail, size);
            buffer_commit(&b, size / 2);
            tail += size / 2;
            break;
        case 2:
            tail -= MIN(size / 4, held);
            buffer_truncate(&b, tail - head);
            break;
        default:
            buffer_consume(&b, MIN(size, held));
            head += MIN(size, held);
        }
        REQUIRE(text_equal(buffer_bytes(&b), (ferry_str){stream + head, tail - head}));
        REQUIRE(buffer_total() == b.capacity);
    }
    buffer_free(&b);
    buffer_pool_trim();
    ck_assert_uint_eq(buffer_total(), 0);
}

TEST(a_large_block_is_kept_for_a_growing_buffer_until_nobody_wants_it) {
    enum { MIB = 1 << 20 };
    buffer_pool_start(SIZE_MAX);
    for (int idle_periods = 0; idle_periods < 2; idle_periods++) {
        buffer b = {0};
        REQUIRE(buffer_reserve(&b, 8 * MIB));
        buffer_free(&b);
        for (int i = 0; i <= idle_periods; i++) buffer_pool_age();
        for (int i = 0; i < 2; i++) REQUIRE(!buffer_append(&b, repeated('x', MIB).ptr, MIB));
        ck_assert_uint_eq(b.capacity, idle_periods ? 2 * MIB : 8 * MIB);
        buffer_free(&b);
    }
    buffer_pool_trim();
}

TEST(buffers_that_stop_growing_do_not_each_keep_the_block_of_a_larger_one) {
    enum { MIB = 1 << 20, POOL = 16 * MIB, HOLDERS = 8 };
    buffer_pool_start(POOL);
    buffer holders[HOLDERS] = {0};
    for (buffer *b = holders; b != holders + HOLDERS; b++) {
        buffer large = {0};
        REQUIRE(buffer_reserve(&large, 8 * MIB));
        buffer_free(&large);
        for (int i = 0; i < 2; i++) REQUIRE(!buffer_append(b, repeated('x', MIB).ptr, MIB));
    }
    ck_assert_uint_le(buffer_total(), POOL + HOLDERS * 2 * MIB);
    for (buffer *b = holders; b != holders + HOLDERS; b++) buffer_free(b);
    buffer_pool_trim();
}

TEST(a_buffer_refuses_the_impossible_and_stays_small_in_steady_use) {
    buffer b = {0};
    buffer_append(&b, repeated('x', 1000).ptr, 1000);
    ck_assert(!buffer_reserve(&b, SIZE_MAX) && !buffer_reserve(&b, (size_t)1 << 31));
    for (int i = 0; i < 100000; i++) {
        buffer_append(&b, "1234567", 7);
        buffer_consume(&b, 7);
    }
    ck_assert_uint_le(b.capacity, 4096);
    buffer_free(&b);
}

TEST_EACH(a_map_remembers_as_it_grows_and_shrinks, 4) {
    enum { KEYS = 3000 };
    static char keys[KEYS][48], values[256], *expected[KEYS];
    random_seed(_i);
    map_secret = (hash_key){{random_bits(), random_bits(), random_bits()}};
    for (int i = 1; i < KEYS; i++) snprintf(keys[i], sizeof *keys, "%*d", i % 40, i);
    map m = {0};
    for (int step = 0; step < 100000; step++) {
        size_t i = random_below(KEYS), filling = step / 20000 % 2 == 0;
        REQUIRE(map_get(&m, text_from(keys[i])) == expected[i]);
        if (random_below(100) < (filling ? 90U : 1U)) {
            map_put(&m, text_from(keys[i]), expected[i] = &values[random_below(256)]);
        } else {
            REQUIRE(map_remove(&m, text_from(keys[i])) == expected[i]);
            expected[i] = NULL;
        }
    }
    size_t present = 0, visited = 0;
    for (int i = 0; i < KEYS; i++) present += expected[i] != NULL;
    for (size_t cursor = 0; map_next(&m, &cursor);) visited++;
    ck_assert(visited == present && m.count == present);
    map_fini(&m);
}

enum { TIMERS = 200 };
static timer timers[TIMERS];
static uint64_t due_at[TIMERS]; /* 0 if it is stopped */
static uint64_t now, last_fired;

static void change_a_timer(void) {
    size_t i = random_below(TIMERS);
    due_at[i] = random_below(4) ? now + 1 + random_scaled(34) : 0;
    if (due_at[i])
        timer_start(&timers[i], due_at[i]);
    else
        timer_stop(&timers[i]);
}

static void timer_fired(timer *t) {
    uint64_t *due = &due_at[t - timers];
    REQUIRE(*due && *due <= now && *due >= last_fired && !timer_running(t));
    last_fired = *due;
    *due = 0;
    change_a_timer();
}

TEST_EACH(timers_fire_in_order_and_neither_early_nor_late, 4) {
    random_seed(_i);
    wheel_run(now = random_scaled(40));
    for (int i = 0; i < TIMERS; i++) timers[i].fire = timer_fired;
    for (int step = 0; step < 20000; step++) {
        change_a_timer();
        uint64_t next = wheel_next();
        now = random_below(2) && next != UINT64_MAX ? next : now + random_scaled(26);
        wheel_run(now);
        next = wheel_next();
        REQUIRE(next > now);
        for (int i = 0; i < TIMERS; i++) REQUIRE(!due_at[i] || due_at[i] >= next);
    }
    ck_assert_uint_gt(last_fired, 0);
}

static void restart_at_once(timer *t) {
    trace("fired");
    timer_start(t, 0);
}

TEST(a_timer_that_restarts_itself_waits_for_the_next_run) {
    timers[0].fire = restart_at_once;
    timer_start(&timers[0], 5);
    wheel_run(10);
    ASSERT_TRACE("fired");
    ck_assert_uint_le(wheel_next(), 10);
}

enum { LEAF = 512, LEAVES = 256, BLOCKS = 40 };
static bool leaf_used[LEAVES];

static size_t leaves_for(size_t length) {
    size_t leaves = 1;
    while (leaves * LEAF < length) leaves *= 2;
    return leaves;
}

/* The first free, aligned run that is long enough, or LEAVES. */
static size_t first_fit(size_t length) {
    size_t leaves = leaves_for(length);
    for (size_t at = 0; at + leaves <= LEAVES; at += leaves)
        if (!memchr(leaf_used + at, true, leaves)) return at;
    return LEAVES;
}

TEST_EACH(an_arena_finds_the_first_fit_even_after_a_change_of_owner, 4) {
    struct {
        uint32_t offset;
        size_t length;
    } blocks[BLOCKS] = {0}, *b;
    random_seed(_i);
    arena a;
    arena_init(&a, NULL, LEAF * LEAVES);
    for (int step = 1; step < 20000; step++) {
        b = &blocks[random_below(BLOCKS)];
        if (b->length) {
            arena_free(&a, b->offset, b->length);
            memset(leaf_used + b->offset / LEAF, false, leaves_for(b->length));
        }
        b->length = 1 + random_scaled(18);
        size_t expected = first_fit(b->length);
        if (!arena_alloc(&a, b->length, &b->offset)) b->length = 0;
        REQUIRE(expected == (b->length ? b->offset / LEAF : LEAVES));
        if (b->length) memset(leaf_used + expected, true, leaves_for(b->length));
        if (step % 500) continue;
        arena_fini(&a);
        arena_init(&a, NULL, LEAF * LEAVES);
        for (b = blocks; b < blocks + BLOCKS; b++)
            if (b->length) arena_adopt(&a, b->offset, b->length);
    }
    arena_fini(&a);
}

TEST(an_arena_gives_its_pages_back_only_when_it_is_empty) {
    enum { SIZE = 1 << 16 };
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    arena a;
    uint32_t offset;
    arena_init(&a, memory, SIZE);
    REQUIRE(arena_alloc(&a, 5000, &offset));
    memory[offset + 4999] = 'x';
    arena_trim(&a);
    ck_assert_int_eq(memory[offset + 4999], 'x');
    arena_free(&a, offset, 5000);
    arena_trim(&a);
    ck_assert_int_eq(memory[offset + 4999], 0);
    arena_fini(&a);
}

TEST_EACH(an_idmap_finds_what_it_holds_while_its_ids_wrap, 4) {
    enum { MOST = 6000 };
    static struct {
        uint64_t id;
        bool held;
    } items[MOST];
    random_seed(_i);
    idmap m = {0}, copy = {0};
    uint64_t last = INT32_MAX - 20000;
    size_t count = 0, cursor = 0;
    for (int step = 0; step < 200000; step++) {
        size_t i = random_below(_i % 2 ? MOST : 1 + random_scaled(12));
        REQUIRE(!items[i].id || idmap_get(&m, items[i].id) == (items[i].held ? &items[i] : NULL));
        if (items[i].held)
            idmap_remove(&m, items[i].id), count--;
        else
            items[i].id = last = idmap_add(&m, last, INT32_MAX, &items[i]), count++;
        items[i].held = !items[i].held;
        REQUIRE(m.count == count && last <= INT32_MAX && m.mask < 4 * MOST);
    }
    for (typeof(*items) *item; (item = idmap_next(&m, &cursor));) {
        idmap_put(&copy, item->id, item);
        idmap_remove(&m, item->id);
    }
    REQUIRE(!m.count && copy.count == count);
    for (size_t i = 0; i < MOST; i++) REQUIRE(!items[i].held || idmap_get(&copy, items[i].id));
    idmap_fini(&m);
    idmap_fini(&copy);
}
