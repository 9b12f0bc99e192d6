/* The consumer's end: a task worker pulls tasks from every ring, one at a time, and runs them. */
#include "shared/log/log.h"
#include "worker/bus/outbox.h"
#include "worker/loop/turn.h"
#include "worker/task/call.h"
#include "worker/task/task.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { MOST_STACK_BYTES = 8 << 20, HELP_AFTER_MS = 2, ROOM_RETRY_MS = 1 };

typedef struct running {
    task_cell *cell;
    uint32_t producer;
    uint64_t deadline;
    uint64_t sent_before; /* on the bus, when it began */
    bool finished;
    list held;            /* the futures that it has made */
    ferry_future awaited; /* what it is suspended on */
    ferry_future waited;  /* readable until its next wait */
    uint64_t submitted_before;
    uintptr_t stack_base;  /* of the outermost task */
    struct running *outer; /* the task that is waiting beneath it */
} running;

static running *current;
static uint32_t next_ring;
static bool resigned, relay_owed = true;

static bool rings_have_work(void) {
    for (uint32_t i = 0; i < self.segment.seat_count; i++)
        if (task_ring_has_work(segment_ring(&self.segment, i))) return true;
    return false;
}

static void runner_wake(timer *t) {
}

/* One turn of the loop from inside a task, which sleeps no later than that. */
static void runner_step(uint64_t latest) {
    static timer wake = {.fire = runner_wake};
    timer_start(&wake, latest);
    list *holder = future_hold_new(NULL); /* what listeners make is not the task's */
    turn_step();
    future_hold_new(holder);
    timer_stop(&wake);
}

/* Waits for room as long as anybody wants the result. The loop runs meanwhile, since the results
 * that fill the arena may be this worker's own to read. */
static bool result_store(running *r, ferry_out *reply, ferry_str outcome) {
    task_cell *cell = r->cell;
    if (UNLIKELY(outcome.len > TASK_INLINE_BYTES)) {
        bool is_reply = outcome.ptr == ferry_out_bytes(reply).ptr;
        if (is_reply && payload_store_draft(cell, &reply->bytes)) return true;
        lent_reclaim(false);
    }
    while (UNLIKELY(!payload_store(cell, &cell->result, outcome))) {
        if (cell->cancelled || turn_now() >= r->deadline) return false;
        runner_step(turn_time + ROOM_RETRY_MS);
        lent_reclaim(true);
    }
    return true;
}

/* A producer on this CPU would preempt after every task. If it has more queued and is about to look
 * anyway, it is woken when they are done. */
static void producer_wake(uint32_t producer) {
    bell *b = &segment_seat(&self.segment, producer)->bell;
    if (bell_mode_of(b) != BELL_ASLEEP) return;
    task_ring ring = segment_ring(&self.segment, producer);
    if (b->cpu == self.seat->bell.cpu && ring.memory->polling && task_ring_has_work(ring)) return;
    bell_ring(b, self.bells[producer]);
}

static void task_finish(ferry_call *call, int code, ferry_str outcome) {
    running *r = call->detail;
    if (UNLIKELY(outcome.len > payload_limit())) {
        code = FERRY_ETOOBIG;
        outcome = FERRY_STR("the result is larger than max_message");
    }
    if (UNLIKELY(!result_store(r, call->reply, outcome))) {
        code = FERRY_ETIMEOUT;
        r->cell->result.length = 0;
    }
    if (UNLIKELY(code)) meter_fail(call->activity);
    r->cell->used_bus = outbox_sent() != r->sent_before;
    if (UNLIKELY(r->cell->used_bus)) outbox_wait_until_on_bus();
    r->cell->code = (int16_t)MAX(code, INT16_MIN);
    task_payload result = {0};
    if (UNLIKELY(outcome.len > TASK_INLINE_BYTES)) result = r->cell->result;
    lent_add(r->cell, task_cell_finish(r->cell), result);
    r->finished = true;
    producer_wake(r->producer);
}

static void task_suspend(ferry_call *call, ferry_future awaited) {
    ((running *)call->detail)->awaited = awaited;
}

static bool task_cancelled(const ferry_call *call) {
    const running *r = call->detail;
    return r->finished || r->cell->cancelled || turn_now() >= r->deadline;
}

static const call_protocol task_calls = {
    .finish = task_finish, .suspend = task_suspend, .cancelled = task_cancelled};

static void deadline_publish(void) {
    atomic_store_explicit(&self.seat->task_deadline, current ? current->deadline : 0,
                          memory_order_relaxed);
}

static bool runner_run_one(uint32_t producer, uint64_t now);

/* Half of the stack is left to the innermost task. */
static bool stack_has_room(void) {
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    uintptr_t used = current->stack_base - (uintptr_t)__builtin_frame_address(0);
    return used < MIN(stack.rlim_cur, MOST_STACK_BYTES) / 2;
}

/* One step of a wait. A task runs the tasks that it has submitted itself if nobody else takes them,
 * so a pool in which every worker waits cannot deadlock. One that has submitted none runs none.
 * Claims are in order, so siblings that each wait nest one in another. */
static int wait_step(uint64_t began) {
    if (turn_now() >= current->deadline) return FERRY_ETIMEOUT;
    bool unclaimed = submit_total() != current->submitted_before &&
                     task_ring_has_work(segment_ring(&self.segment, self.index));
    if (unclaimed && (current->outer || turn_time >= began + HELP_AFTER_MS)) {
        if (!stack_has_room()) return FERRY_EDEADLOCK;
        runner_run_one(self.index, turn_time);
        runner_step(0);
    } else {
        runner_step(unclaimed ? began + HELP_AFTER_MS : current->deadline);
    }
    return 0;
}

/* A wait runs the loop, which would come back into the poll or the handler that is running. */
static bool wait_is_possible(void) {
    return current && !turn_polling && !scope_now().conn;
}

int ferry_wait(ferry_future id) {
    future *f = future_find(id);
    if (!f) return FERRY_ESTALE;
    if (!wait_is_possible()) {
        if (f->status != FERRY_PENDING) return ferry_status(id);
        log_limited(
            FERRY_WARN,
            "%s may not wait here, outside a task's own code; use ferry_await or a listener",
            registry_label(scope_now().activity));
        return FERRY_EDEADLOCK;
    }
    int failure = 0;
    ferry_keep(id);
    for (uint64_t began = turn_now(); f->status == FERRY_PENDING && !failure;)
        failure = wait_step(began);
    future_let_go(f);
    ferry_release(current->waited);
    current->waited = id;
    return f->status == FERRY_PENDING ? failure : ferry_status(id);
}

/* A suspended task is seen through before the next is taken, which might block. */
static void task_see_through(running *r) {
    for (uint64_t began = turn_now(); !r->finished;) {
        int failure = wait_step(began);
        if (!failure) continue;
        ferry_try_reject(r->awaited, failure, NULL);
        turn_step();
    }
}

static void task_run(running *r, uint64_t now) {
    ferry_out reply = {.grow = r->outer ? NULL : payload_draft_grow};
    const task *t = task_by_id(r->cell->task);
    ferry_str args = payload_bytes(r->cell, r->cell->args, r->producer);
    ferry_call call = {.args = reader_over(args), .reply = &reply, .detail = r};
    if (UNLIKELY(!t || !args.ptr || now >= r->deadline)) {
        task_finish(&call, t && args.ptr ? FERRY_ETIMEOUT : FERRY_EUNKNOWN, FERRY_STR(""));
        return;
    }
    call.arg = t->arg;
    call.protocol = &task_calls;
    call.activity = t->entry.id;
    self_count(tasks_run);
    int code = call_start(&call, &t->entry, t->fn);
    if (UNLIKELY(call.suspended))
        task_see_through(r);
    else
        task_finish(&call, code, code ? call_cause(&call, code) : ferry_out_bytes(&reply));
    if (reply.grow) payload_draft_end(&reply.bytes);
    writer_free(&reply);
}

static bool runner_run_one(uint32_t producer, uint64_t now) {
    task_ring ring = segment_ring(&self.segment, producer);
    task_cell *cell = task_ring_claim(ring, self.index);
    if (!cell) return false;
    /* One wake-up brought this worker; it passes one on, in case its own task is slow. */
    if (UNLIKELY(relay_owed)) {
        relay_owed = false;
        if (rings_have_work()) submit_wake_consumer(false);
    }

    running r = {.cell = cell, .producer = producer, .deadline = cell->deadline, .outer = current};
    r.submitted_before = submit_total();
    r.stack_base = current ? current->stack_base : (uintptr_t)__builtin_frame_address(0);
    r.sent_before = outbox_sent();
    list_init(&r.held);
    ferry_role role = self.role; /* in the harness, one process plays both parts */
    self.role = FERRY_TASK_WORKER;
    current = &r;
    deadline_publish();
    list *holder = future_hold_new(&r.held);
    task_run(&r, now);
    future_hold_new(holder);
    if (UNLIKELY(r.waited)) ferry_release(r.waited);
    while (UNLIKELY(!list_empty(&r.held))) future_let_go(CONTAINER_OF(r.held.next, future, held));
    current = r.outer;
    deadline_publish();
    self.role = role;
    return true;
}

static bool runner_has_work(void) {
    bool found = !current && !resigned && rings_have_work();
    relay_owed |= !found;
    return found;
}

/* Takes a run of tasks from one ring, so that quick ones are batched, and moves on once time
 * passes. */
static void runner_run(void) {
    uint32_t seats = self.segment.seat_count;
    for (uint32_t empty = 0; !current && !resigned && empty < seats;) {
        uint32_t producer = next_ring, taken = 0;
        next_ring = (next_ring + 1) % seats;
        bool spent = false;
        for (uint64_t began = turn_roughly_now(); !spent && runner_run_one(producer, began);
             taken++)
            spent = turn_spent() || turn_roughly_now() != began;
        empty = taken ? 0 : empty + 1;
        if (taken && segment_seat(&self.segment, producer)->bell.cpu != self.seat->bell.cpu)
            turn_expects_work = true;
        if (spent) break;
    }
}

void runner_resign(void) {
    resigned = true;
}

static void runner_tidy(void) {
    lent_reclaim(true);
    payload_trim();
}

void runner_start(void) {
    static turn_source source = {runner_has_work, runner_run,  NULL,
                                 runner_has_work, runner_tidy, NULL};
    turn_add_source(&source);
}
