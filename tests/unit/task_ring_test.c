/* The task ring under seeded schedules of whole operations, with deaths on both sides. */
#include "tests/unit/ring_record.h"

enum { CAPACITY = 4, CONSUMERS = 3 };

static task_ring ring;
static task_producer producer;

static void replace_producer(void) {
    task_producer_fini(&producer);
    task_producer_init(&producer, ring);
}

static void collect_all(void) {
    for (task_cell *cell; (cell = task_producer_outcome(&producer));) {
        REQUIRE(record_is_answered(cell) || task_state_phase(cell->state) == TASK_LOST);
        task_producer_pass(&producer, cell);
        task_producer_free(&producer, cell);
    }
}

static void require_all_room(void) {
    collect_all();
    REQUIRE(producer.outstanding == 0);
    for (uint32_t i = 1; i <= CAPACITY; i++) REQUIRE(record_queue(&producer, i));
    REQUIRE(!task_producer_reserve(&producer));
    task_producer_fini(&producer);
}

TEST(a_successor_frees_a_task_queued_laps_ahead_of_what_was_published) {
    task_producer_init(&producer, ring = ring_new(CAPACITY));
    for (int i = 0; i < 2 * CAPACITY; i++) {
        ck_assert(task_producer_withdraw(&producer, record_queue(&producer, 1)));
        collect_all();
    }
    ck_assert_ptr_nonnull(record_queue(&producer, 1));
    replace_producer();
    require_all_room();
}

TEST(a_ring_whose_cells_are_all_held_announces_no_work) {
    task_producer_init(&producer, ring = ring_new(CAPACITY));
    for (int i = 0; i < CAPACITY; i++) record_queue(&producer, 1);
    task_producer_publish(&producer);
    while (task_ring_claim(ring, 0)) collect_all();
    ck_assert(!task_producer_reserve(&producer) && !task_producer_publish(&producer));
    task_producer_fini(&producer);
}

static task_cell *held[CONSUMERS];
static uint32_t last_claimed;

static bool consumer_step(uint32_t seat) {
    if (held[seat]) {
        record_answer(held[seat]);
        held[seat] = NULL;
        return true;
    }
    if (!(held[seat] = task_ring_claim(ring, seat))) return false;
    REQUIRE(held[seat]->task > last_claimed); /* in order, and so never twice */
    last_claimed = held[seat]->task;
    return true;
}

/* Half of the runs start just before the position wraps around in a cell's state. */
TEST_EACH(any_schedule_ends_with_an_empty_ring, 8) {
    random_seed(_i);
    ring = ring_new(CAPACITY);
    if (_i % 2) ring.memory->head = ring.memory->tail = ((uint64_t)1 << 40) - 1000;
    task_producer_init(&producer, ring);
    task_cell *newest = NULL;
    for (uint32_t step = 1; step < 100000; step++) {
        uint32_t seat = (uint32_t)random_below(CONSUMERS), choice = (uint32_t)random_below(40);
        if (choice < 12) {
            newest = record_queue(&producer, step);
        } else if (choice < 16 && newest) {
            task_producer_withdraw(&producer, newest);
        } else if (choice < 22) {
            collect_all();
        } else if (choice < 25) {
            task_producer_publish(&producer);
        } else if (choice == 25) {
            replace_producer();
        } else if (choice == 26) {
            REQUIRE(task_ring_sweep(ring, seat) == (held[seat] != NULL));
            held[seat] = NULL;
        } else {
            consumer_step(seat);
        }
        if (choice >= 12 && choice <= 25) newest = NULL;
    }
    task_producer_publish(&producer);
    for (uint32_t seat = 0; seat < CONSUMERS; seat++)
        while (consumer_step(seat)) continue;
    ck_assert_uint_gt(last_claimed, 99000);
    require_all_room();
}
