/* Tasks and suspended calls: each ends in exactly one outcome. */
#include "tests/unit/support.h"
#include "worker/self.h"

#include <sys/mman.h>
#include <unistd.h>

enum { QUEUE = 16 };

static int runs, outcomes[32];
static ferry_future running_task;

static int twice(ferry_call *call) {
    runs++;
    int64_t value = ferry_get_i64(ferry_args(call));
    if (ferry_end(ferry_args(call))) return ferry_in_error(ferry_args(call));
    if (value < 0) return ferry_fail(call, FERRY_EIO, "negative");
    return ferry_put_int(ferry_reply(call), 2 * value);
}

static int echo(ferry_call *call) {
    return ferry_copy(ferry_reply(call), ferry_args(call));
}

static int inflate(ferry_call *call) {
    return ferry_put_bin(ferry_reply(call), repeated('x', ferry_get_u32(ferry_args(call))));
}

static int where(ferry_call *call) {
    trace("%s%s", ferry_worker_role() == FERRY_IO_WORKER ? "io" : "task",
          ferry_call_state(call, "rpc") ? "+state" : "");
    return 0;
}

static int nap(ferry_call *call) {
    int status = ferry_wait(ferry_sleep(ferry_get_u32(ferry_args(call))));
    if (ferry_is_cancelled(call)) trace("unwanted");
    return status;
}

static int descend(ferry_call *call) {
    int depth = ferry_get_i32(ferry_args(call));
    if (!depth) return ferry_put_int(ferry_reply(call), 0);
    ferry_future below = ferry_submit("descend", packed_int(depth - 1));
    int status = ferry_wait(below);
    return status ? status
                  : ferry_put_int(ferry_reply(call), ferry_get_i32(ferry_result(below)) + 1);
}

static int fan_out(ferry_call *call) {
    ferry_future naps[100];
    for (size_t i = 0; i < COUNT_OF(naps); i++) naps[i] = ferry_submit("nap", packed_int(10));
    return ferry_wait(ferry_all(naps, COUNT_OF(naps)));
}

static int add_one(ferry_call *call) {
    int64_t value = ferry_get_i64(ferry_args(call));
    int error = ferry_end(ferry_args(call));
    return error ? error : ferry_put_int(ferry_reply(call), value + 1);
}

static int submit_twice(ferry_call *call) {
    ferry_future doubled = ferry_submit("twice", packed_int(ferry_get_i64(ferry_args(call))));
    return ferry_await(call, doubled, ferry_call_arg(call) ? submit_twice : add_one, NULL);
}

static int await_twice(ferry_call *call) {
    ferry_await(call, ferry_sleep(5), NULL, NULL);
    trace("%s", ferry_error_name(ferry_await(call, ferry_sleep(1), NULL, NULL)));
    return 0;
}

static int await_stale(ferry_call *call) {
    return ferry_await(call, 12345, NULL, NULL);
}

static int never_answer(ferry_call *call) {
    ferry_defer(call);
    return 0;
}

static int init(ferry_module *m) {
    ferry_task(m, "twice", twice, NULL);
    ferry_task(m, "nap", nap, NULL);
    ferry_task(m, "descend", descend, NULL);
    ferry_task(m, "echo", echo, NULL);
    ferry_method(m, "here", where, NULL);
    ferry_method(m, "steps", submit_twice, "again");
    ferry_method(m, "await_twice", await_twice, NULL);
    ferry_method(m, "await_stale", await_stale, NULL);
    ferry_blocking_method(m, "there", where, NULL);
    ferry_blocking_method(m, "blocking_steps", submit_twice, "again");
    ferry_blocking_method(m, "twice", twice, NULL);
    ferry_blocking_method(m, "echo", echo, NULL);
    ferry_blocking_method(m, "inflate", inflate, NULL);
    ferry_blocking_method(m, "descend", descend, NULL);
    ferry_blocking_method(m, "fan_out", fan_out, NULL);
    return ferry_blocking_method(m, "never_answer", never_answer, NULL);
}

static ferry_in *call_with(const char *method, const ferry_out *args) {
    return ferry_client_call(ferry_client_connect("rpc"), method, args);
}

#define ASSERT_CALL_FAILS(method, args, text)                                                      \
    do {                                                                                           \
        ck_assert_int_ne(ferry_in_error(call_with(method, args)), 0);                              \
        ASSERT_HAS(ferry_harness_error(), text);                                                   \
    } while (0)

static void tally(ferry_future future, void *arg) {
    outcomes[-ferry_status(future)]++;
}

static ferry_future tallied(ferry_future future) {
    REQUIRE(ferry_listen(future, tally, NULL) == 0);
    return future;
}

TEST_EACH(a_blocking_method_gives_its_value_or_its_cause, 2) {
    START(init, _i ? "task_workers=4" : "task_workers=1");
    ck_assert_int_eq(ferry_get_i32(call_with("twice", packed_int(21))), 42);
    ASSERT_CALL_FAILS("twice", packed_int(-1), "io: negative");
    ASSERT_CALL_FAILS("twice", NULL, "args: ");
}

TEST(a_task_has_no_connection) {
    START(init);
    call_with("here", NULL);
    call_with("there", NULL);
    ASSERT_TRACE("io+state task");
}

TEST_EACH(a_call_continues_step_by_step_in_either_role, 2) {
    START(init);
    const char *method = _i ? "blocking_steps" : "steps";
    ck_assert_int_eq(ferry_get_i32(call_with(method, packed_int(10))), 41);
    ck_assert_int_eq(runs, 2);
}

TEST(misused_awaits_are_errors) {
    START(init);
    ck_assert_int_eq(ferry_peek(call_with("await_twice", NULL)), FERRY_NIL);
    ASSERT_TRACE("invalid");
    ASSERT_CALL_FAILS("await_stale", NULL, "stale: ");
}

TEST(what_cannot_be_submitted_fails_at_once) {
    START(init, "task_workers=0");
    ck_assert_int_eq(ferry_status(ferry_submit("missing", NULL)), FERRY_EUNKNOWN);
    ck_assert_int_eq(ferry_post("twice", NULL), FERRY_EROLE);
    ferry_out *unfinished = ferry_pack();
    ferry_put_array(unfinished, 1);
    ck_assert_int_eq(ferry_status(ferry_submit("twice", unfinished)), FERRY_EINVAL);
}

TEST(a_posted_task_runs_and_a_cancelled_one_does_not) {
    START(init);
    ck_assert(ferry_cancel(tallied(ferry_submit("twice", packed_int(1)))));
    ck_assert_int_eq(ferry_post("twice", packed_int(1)), 0);
    ferry_harness_advance(0);
    ck_assert(runs == 1 && outcomes[-FERRY_ECANCELLED] == 1);
}

static void cancel_running_task(void *arg) {
    ck_assert(ferry_cancel(running_task));
}

TEST(a_running_task_sees_its_cancellation) {
    START(init);
    running_task = tallied(ferry_submit("nap", packed_int(100)));
    ferry_schedule(10, cancel_running_task, NULL);
    ferry_harness_advance(200);
    ASSERT_TRACE("unwanted");
    ck_assert(outcomes[-FERRY_ECANCELLED] == 1 && outcomes[0] == 0);
}

TEST(a_wait_ends_at_the_tasks_deadline) {
    START(init);
    uint64_t began = ferry_now();
    tallied(ferry_submit_within("nap", packed_int(100000), 50));
    ferry_harness_advance(0);
    ck_assert_uint_eq(ferry_now() - began, 50);
    ASSERT_TRACE("unwanted");
    ck_assert_int_eq(outcomes[-FERRY_ETIMEOUT], 1);
}

TEST(a_task_that_never_answers_times_out) {
    START(init, "task_timeout=1s");
    ASSERT_CALL_FAILS("never_answer", NULL, "timeout: ");
    ck_assert_int_eq(ferry_get_i32(call_with("twice", packed_int(1))), 2);
}

TEST(one_worker_sees_nested_tasks_through_up_to_a_limit) {
    START(init, "task_queue=131072");
    ck_assert_int_eq(ferry_get_i32(call_with("descend", packed_int(20))), 20);
    ASSERT_CALL_FAILS("descend", packed_int(100000), "deadlock: ");
}

TEST(many_subtasks_that_only_sleep_are_no_deadlock) {
    START(init);
    ck_assert_msg(!ferry_in_error(call_with("fan_out", NULL)), "%s", ferry_harness_error());
}

TEST_EACH(a_full_queue_rejects_or_waits, 2) {
    START(init, "task_queue=16", _i ? "when_full=wait" : "when_full=reject");
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 100; i++) tallied(ferry_submit("twice", packed_int(i)));
        ferry_harness_advance(0);
        ck_assert_int_eq(outcomes[0], round * (_i ? 100 : QUEUE));
        ck_assert_int_eq(outcomes[-FERRY_EBUSY], round * 100 - outcomes[0]);
        ck_assert_int_eq(runs, outcomes[0]);
    }
}

TEST(a_task_that_waits_for_room_keeps_its_deadline) {
    START(init, "task_queue=16", "when_full=wait");
    for (int i = 0; i < 2 * QUEUE; i++) tallied(ferry_submit("nap", packed_int(10)));
    tallied(ferry_submit_within("twice", packed_int(1), 5));
    ferry_cancel(tallied(ferry_submit("twice", packed_int(1))));
    ferry_harness_advance(1000);
    ck_assert(runs == 0 && outcomes[-FERRY_ETIMEOUT] == 1 && outcomes[0] == 2 * QUEUE);
}

TEST(waiting_for_room_pauses_the_connection_and_loses_no_call) {
    START(init, "task_queue=16", "when_full=wait");
    static const char request[] = "\x94\0\1\xa5twice\x91\3";
    char requests[200][sizeof request - 1];
    for (size_t i = 0; i < COUNT_OF(requests); i++) memcpy(requests[i], request, sizeof *requests);
    ferry_client *client = ferry_client_connect("rpc");
    ferry_client_send(client, (ferry_str){(char *)requests, sizeof requests});
    ferry_in *replies = ferry_unpack(ferry_client_take(client));
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        ASSERT_BYTES(ferry_get_packed(replies), FERRY_STR("\x94\1\1\xc0\6"));
    ck_assert_int_eq(ferry_end(replies), 0);
}

static void assert_echoes(size_t length) {
    ferry_out *args = ferry_pack();
    ferry_put_bin(args, repeated((char)length, length));
    ASSERT_BYTES(ferry_get_str(call_with("echo", args)), repeated((char)length, length));
}

TEST(payloads_work_from_nothing_to_the_message_limit) {
    START(init, "task_queue=16");
    for (size_t length = 0; length < 600; length += length < 100 ? 1 : 37) assert_echoes(length);
    for (int i = 0; i < 6; i++) assert_echoes(16 << 20); /* more in all than the arena holds */
}

TEST(a_harness_inherits_no_result_from_the_one_before) {
    START(init);
    assert_echoes(500);
    uintptr_t cell = (uintptr_t)segment_ring(&self.segment, 0).memory->cells;
    ferry_harness_stop();
    void *page = (void *)(cell - cell % (uintptr_t)getpagesize()); /* the next must lie elsewhere */
    ck_assert(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page);
    START(init);
    assert_echoes(500);
}

TEST(payloads_past_the_limit_are_refused) {
    START(init, "max_message=1KiB");
    ASSERT_CALL_FAILS("inflate", packed_int(1 << 20), "toobig: ");
    ferry_out *args = ferry_pack();
    ferry_put_bin(args, repeated('x', 1 << 20));
    ck_assert_int_eq(ferry_status(ferry_submit("echo", args)), FERRY_ETOOBIG);
}
