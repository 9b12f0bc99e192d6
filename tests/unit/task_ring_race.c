/* The task ring and its bells under ThreadSanitizer, with threads in place of processes. Nobody
 * polls, so a lost wake-up hangs the test. */
#include "shared/ipc/bell.h"
#include "tests/unit/ring_record.h"

#include <pthread.h>

enum { CONSUMERS = 3, PRODUCER = CONSUMERS, TASKS = 50000 };

static task_ring ring;
static task_producer producer;
static bell bells[CONSUMERS + 1];
static int wake_ups[CONSUMERS + 1];
static _Atomic bool finished;
static uint8_t runs[TASKS + 1]; /* plain, so only the ring orders its readers and writers */

static void sleep_unless(size_t seat, bool (*has_work)(void)) {
    eventfd_t count;
    bell_announce(&bells[seat], BELL_ASLEEP);
    if (!has_work()) eventfd_read(wake_ups[seat], &count);
    bell_announce(&bells[seat], BELL_AWAKE);
}

static bool consumer_has_work(void) {
    return finished || task_ring_has_work(ring);
}

static bool producer_has_work(void) {
    return task_producer_outcome(&producer) || !producer.outstanding;
}

static void *consume(void *arg) {
    uint32_t seat = (uint32_t)(uintptr_t)arg;
    while (!finished) {
        task_cell *cell = task_ring_claim(ring, seat);
        if (!cell) {
            sleep_unless(seat, consumer_has_work);
            continue;
        }
        runs[cell->task]++;
        record_answer(cell);
        bell_ring(&bells[PRODUCER], wake_ups[PRODUCER]);
    }
    return NULL;
}

static void publish(void) {
    if (!task_producer_publish(&producer)) return;
    for (int i = 0; i < CONSUMERS && !bell_ring(&bells[i], wake_ups[i]); i++) continue;
}

static uint32_t collect_all(void) {
    uint32_t count = 0;
    for (task_cell *cell; (cell = task_producer_outcome(&producer)); count++) {
        REQUIRE(record_is_answered(cell) && runs[cell->task] == 1);
        task_producer_pass(&producer, cell);
        task_producer_free(&producer, cell);
    }
    return count;
}

TEST_EACH(every_task_runs_once_or_is_withdrawn, 2) {
    random_seed(_i);
    task_producer_init(&producer, ring = ring_new(_i ? 256 : 4));
    pthread_t threads[CONSUMERS];
    for (int i = 0; i <= CONSUMERS; i++) wake_ups[i] = eventfd(0, 0);
    for (uintptr_t i = 0; i < CONSUMERS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, consume, (void *)i));

    uint32_t next = 1, answered = 0, withdrawn = 0, ran = 0;
    while (next <= TASKS || producer.outstanding) {
        task_cell *cell = next <= TASKS ? record_queue(&producer, next) : NULL;
        if (!cell || random_below(2)) publish();
        if (!cell) sleep_unless(PRODUCER, producer_has_work);
        if (cell && !random_below(8)) withdrawn += task_producer_withdraw(&producer, cell);
        next += cell != NULL;
        answered += collect_all();
    }

    finished = true;
    for (int i = 0; i < CONSUMERS; i++) bell_ring(&bells[i], wake_ups[i]);
    for (int i = 0; i < CONSUMERS; i++) pthread_join(threads[i], NULL);
    for (int i = 1; i <= TASKS; i++) ran += runs[i];
    ck_assert(ran == answered && answered + withdrawn == TASKS && withdrawn > 0);
    task_producer_fini(&producer);
}
