/* The producer's end of this worker's task ring: submitting, waking, and collecting outcomes. */
#include "shared/log/log.h"
#include "worker/bus/bus.h"
#include "worker/loop/turn.h"
#include "worker/task/task.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { PUBLISH_EVERY = 64, QUICK_POLL_MS = 1, SLOWEST_POLL_MS = 64 };

/* A task that waits for room under `when_full: wait`. */
typedef struct queued_task {
    list link;
    future *future;
    conn *paused;
    uint32_t task;
    uint64_t deadline;
    buffer args;
} queued_task;

static task_producer producer;
static future **futures; /* for each cell; NULL if nobody wants the outcome any more */
static list overflow = LIST_INIT(overflow);
static bool wake_owed;
static uint32_t last_consumer;

/* While tasks are unclaimed, the producer looks at the ring unasked. That finds results whose
 * wake-up a consumer has put off, and gets past a consumer that was woken and is stopped. */
static struct {
    timer timer;
    uint64_t interval, scan;
} poll_state;

uint32_t submit_outstanding(void) {
    return producer.outstanding;
}

uint64_t submit_total(void) {
    return self.seat->counters.value[COUNTER_tasks_submitted];
}

static future **future_of(const task_cell *cell) {
    return &futures[cell - producer.ring.memory->cells];
}

static void count_abandoned(int code) {
    if (code == FERRY_ETIMEOUT)
        self_count(tasks_timed_out);
    else
        self_count(tasks_cancelled);
}

static void cell_abandon(void *arg, int code) {
    task_cell *cell = arg;
    *future_of(cell) = NULL;
    count_abandoned(code);
    if (task_producer_withdraw(&producer, cell)) payload_free(cell->args);
}

static void cell_give_back(void *cell) {
    task_producer_free(&producer, cell);
}

/* Listeners on a loop run within moments, so they can read a large result where it lies. That holds
 * its cell, so it is done only if there is room for every one of them to submit another task. */
static bool cells_can_wait(void) {
    return self.role == FERRY_IO_WORKER && !future_has_work() &&
           producer.outstanding <= producer.ring.capacity / 2;
}

static void cell_collect(task_cell *cell, bool can_wait) {
    future *f = *future_of(cell);
    *future_of(cell) = NULL;
    payload_free(cell->args);
    cell->args.length = 0; /* or a successor would adopt a block that another task has by then */
    task_producer_pass(&producer, cell);
    uint64_t state = atomic_load_explicit(&cell->state, memory_order_relaxed);
    last_consumer = task_state_claimer(state);
    bool done = task_state_phase(state) == TASK_DONE;
    ferry_str outcome = done ? payload_bytes(cell, cell->result, last_consumer) : (ferry_str){0};
    int code = outcome.ptr ? MIN(cell->code, 0) : FERRY_ELOST;
    if (LIKELY(f)) {
        if (UNLIKELY(code == FERRY_ETIMEOUT)) self_count(tasks_timed_out);
        if (!outcome.ptr) outcome = FERRY_STR("");
        if (UNLIKELY(done && cell->used_bus)) {
            future_on_abandon(f, NULL, NULL); /* what the task has sent arrives first */
            bus_complete_later(f->id, code, outcome);
        } else if (UNLIKELY(outcome.len >= PAYLOAD_LARGE) && can_wait && !code && !f->keeps) {
            future_deliver_loan(f, (future_loan){outcome, cell_give_back, cell});
            return;
        } else {
            future_deliver(f, code, outcome);
        }
    }
    task_producer_free(&producer, cell);
}

/* One that waits inside a task sleeps too, but would take no other. */
static bool consumer_is_free(uint32_t index) {
    const seat *s = segment_seat(&self.segment, index);
    return index != self.index && bell_mode_of(&s->bell) != BELL_AWAKE && !s->task_deadline;
}

void submit_wake_consumer(bool urgent) {
    const segment *s = &self.segment;
    for (uint32_t i = 0; i < s->task_seats && !urgent; i++)
        if (consumer_is_free(i) && bell_mode_of(&segment_seat(s, i)->bell) == BELL_SPINNING) return;
    for (uint32_t i = 0; i < s->task_seats; i++)
        if (consumer_is_free(i) && bell_ring(&segment_seat(s, i)->bell, self.bells[i])) return;
}

static void poll_plan(uint64_t interval) {
    poll_state.interval = interval;
    poll_state.scan = producer.scan;
    atomic_store(&producer.ring.memory->polling, interval == QUICK_POLL_MS);
    if (interval) timer_start(&poll_state.timer, turn_time + interval);
}

static void poll_fire(timer *t) {
    bool stuck = !task_producer_outcome(&producer) && producer.scan == poll_state.scan;
    if (!task_producer_has_unclaimed(&producer)) {
        poll_plan(0);
        return;
    }
    if (stuck) submit_wake_consumer(true);
    poll_plan(stuck ? MIN(poll_state.interval * 2, SLOWEST_POLL_MS) : QUICK_POLL_MS);
}

static void submit_flush(void) {
    if (task_producer_publish(&producer) || wake_owed) {
        wake_owed = false;
        if (!timer_running(&poll_state.timer)) poll_plan(QUICK_POLL_MS);
        submit_wake_consumer(false);
        const bell *likely =
            &segment_seat(&self.segment, last_consumer % self.segment.seat_count)->bell;
        turn_expects_work |= likely->cpu != self.seat->bell.cpu;
    }
    atomic_store_explicit(&self.seat->tasks, producer.outstanding, memory_order_relaxed);
}

static task_cell *ring_reserve(void) {
    task_cell *cell = task_producer_reserve(&producer);
    if (LIKELY(cell)) return cell;
    while ((cell = task_producer_outcome(&producer))) cell_collect(cell, false);
    return task_producer_reserve(&producer);
}

static bool ring_push(future *f, uint32_t task_id, uint64_t deadline, ferry_str args) {
    task_cell *cell = ring_reserve();
    if (UNLIKELY(!cell || !payload_store(cell, &cell->args, args))) return false;
    cell->task = task_id;
    cell->deadline = deadline;
    *future_of(cell) = f;
    future_on_abandon(f, cell_abandon, cell);
    task_producer_queue(&producer, cell);
    /* A task may block before its turn ends. On a loop, a consumer that is awake gets a head start.
     */
    if (self.role == FERRY_TASK_WORKER)
        submit_flush();
    else if (producer.tail % PUBLISH_EVERY == 0)
        wake_owed = task_producer_publish(&producer);
    return true;
}

static void overflow_remove(queued_task *q) {
    if (q->paused) conn_resume(q->paused, PAUSE_TASKS);
    conn_unpin(q->paused);
    list_remove(&q->link);
    buffer_free(&q->args);
    free(q);
}

static void overflow_abandon(void *arg, int code) {
    count_abandoned(code);
    overflow_remove(arg);
}

static bool overflow_add(future *f, uint32_t task_id, uint64_t deadline, ferry_str args) {
    if (self.config->when_full != WHEN_FULL_WAIT) return false;
    if (buffer_total() + args.len > self.config->max_worker_buffers / 2) return false;
    buffer copy = {0};
    if (!buffer_reserve(&copy, args.len + 1) || buffer_append(&copy, args.ptr, args.len))
        return false;
    queued_task *q = must_alloc(sizeof *q);
    *q = (queued_task){{0}, f, self.conn, task_id, deadline, copy};
    list_append(&overflow, &q->link);
    conn_pin(q->paused);
    if (q->paused) conn_pause(q->paused, PAUSE_TASKS);
    future_on_abandon(f, overflow_abandon, q);
    return true;
}

static __attribute__((noinline)) future *submit_refuse(future *f, const task *t, int code,
                                                       const char *why) {
    char cause[512];
    snprintf(cause, sizeof cause, "cannot run %s: %s", t->entry.label, why);
    future_deliver(f, code, text_from(cause));
    return f;
}

future *submit_task(const task *t, ferry_str args, uint64_t timeout) {
    future *f = future_new();
    if (UNLIKELY(!futures)) return submit_refuse(f, t, FERRY_EROLE, "the worker has not started");
    if (UNLIKELY(!self.segment.task_seats))
        return submit_refuse(f, t, FERRY_EROLE, "task_workers is 0");
    if (UNLIKELY(args.len > payload_limit()))
        return submit_refuse(f, t, FERRY_ETOOBIG, "the arguments are larger than max_message");

    uint64_t deadline = turn_after(timeout ? timeout : self.config->task_timeout);
    bool accepted = LIKELY(list_empty(&overflow) && ring_push(f, t->entry.id, deadline, args)) ||
                    overflow_add(f, t->entry.id, deadline, args);
    if (UNLIKELY(!accepted)) {
        self_count(tasks_busy);
        return submit_refuse(f, t, FERRY_EBUSY, "the task queue is full");
    }
    self_count(tasks_submitted);
    future_set_deadline(f, deadline);
    return f;
}

static bool submit_has_work(void) {
    return producer.outstanding && task_producer_outcome(&producer);
}

static void submit_run(void) {
    bool can_wait = cells_can_wait();
    for (task_cell *cell; producer.outstanding && (cell = task_producer_outcome(&producer));) {
        cell_collect(cell, can_wait);
        if (turn_spent()) break;
    }
    while (!list_empty(&overflow)) {
        queued_task *q = CONTAINER_OF(overflow.next, queued_task, link);
        if (!ring_push(q->future, q->task, q->deadline, buffer_bytes(&q->args))) break;
        overflow_remove(q);
    }
}

static bool submit_unfinished(void) {
    return producer.outstanding || !list_empty(&overflow);
}

void submit_start(void) {
    static turn_source source = {submit_has_work,   submit_run,   submit_flush,
                                 submit_unfinished, payload_trim, NULL};
    payload_start();
    task_producer_init(&producer, segment_ring(&self.segment, self.index));
    futures = must_alloc(producer.ring.capacity * sizeof(future *));
    for (uint32_t i = 0; i < producer.running_count; i++)
        payload_adopt(producer.ring.memory->cells[producer.running[i]].args);
    poll_state.timer.fire = poll_fire;
    turn_add_source(&source);
}

void submit_stop(void) {
    timer_stop(&poll_state.timer);
    task_producer_fini(&producer);
    payload_stop();
    free(futures);
    futures = NULL;
}
