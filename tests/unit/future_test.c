/* Futures and promises: outcomes, listeners, lifetime, combinations, time and threads. */
#include "tests/unit/support.h"
#include "worker/loop/turn.h"
#include "worker/self.h"

#include <pthread.h>
#include <stdatomic.h>

static int init(ferry_module *m) {
    return 0;
}

static void show(ferry_future future, void *name) {
    int status = ferry_status(future);
    if (status)
        trace("%s:%s", (char *)name, ferry_error_name(status));
    else
        trace("%s=%d", (char *)name, ferry_get_i32(ferry_result(future)));
}

static ferry_future shown(ferry_future future, const char *name) {
    ck_assert_int_eq(ferry_listen(future, show, (void *)name), 0);
    return future;
}

#define ASSERT_SETTLES(expected)                                                                   \
    do {                                                                                           \
        ferry_harness_advance(0);                                                                  \
        ASSERT_TRACE(expected);                                                                    \
    } while (0)

static void listen_again(ferry_future future, void *arg) {
    shown(future, "nested");
    trace("added");
}

TEST(listeners_run_once_in_order_and_never_inline) {
    START(init);
    ferry_future promise = shown(ferry_promise(), "a");
    ferry_listen(promise, listen_again, NULL);
    ck_assert_int_eq(ferry_status(promise), FERRY_PENDING);
    ferry_succeed(promise, packed_int(7));
    shown(promise, "b");
    ASSERT_TRACE("");
    ASSERT_SETTLES("a=7 added b=7 nested=7");
    ASSERT_SETTLES("");
}

TEST(listeners_that_a_turn_has_no_time_for_run_first_in_the_next) {
    START(init);
    ferry_future crowded = shown(shown(shown(ferry_promise(), "a"), "b"), "c");
    ferry_succeed(crowded, packed_int(1));
    ferry_succeed(shown(ferry_promise(), "d"), packed_int(2));
    turn_run_from(turn_tick(), 0);
    ASSERT_TRACE("a=1 b=1");
    ASSERT_SETTLES("c=1 d=2");
}

TEST(a_removed_listener_does_not_run) {
    static char names[][2] = {"a", "b", "c"};
    START(init);
    ferry_future promise = shown(shown(ferry_promise(), names[0]), names[1]);
    ck_assert_int_eq(ferry_unlisten(promise, show, names[1]), 0);
    ck_assert_int_eq(ferry_unlisten(promise, show, names[1]), FERRY_EUNKNOWN);
    ferry_succeed(shown(promise, names[2]), packed_int(1));
    ASSERT_SETTLES("a=1 c=1");
}

TEST(the_first_outcome_wins) {
    START(init);
    ferry_future promise = ferry_promise();
    ck_assert_int_eq(ferry_in_error(ferry_result(promise)), FERRY_EINVAL);
    ck_assert(
        ferry_try_reject(promise, FERRY_EIO, "a cause that is too long to lie in the future"));
    ck_assert_int_eq(ferry_succeed(promise, NULL), FERRY_EDONE);
    ck_assert_int_eq(ferry_reject(promise, FERRY_EARGS, "late"), FERRY_EDONE);
    ck_assert(!ferry_try_succeed(promise, NULL) && !ferry_cancel(promise));
    ck_assert_int_eq(ferry_in_error(ferry_result(promise)), FERRY_EIO);
    ck_assert_str_eq(ferry_cause(promise), "a cause that is too long to lie in the future");
}

TEST(values_of_every_length_survive) {
    START(init);
    for (size_t length = 0; length < 300; length++) {
        ferry_future promise = ferry_promise();
        ferry_out *value = ferry_pack();
        ferry_put_bin(value, repeated('v', length));
        ferry_succeed(promise, value);
        ASSERT_BYTES(ferry_get_str(ferry_result(promise)), repeated('v', length));
        ferry_harness_advance(0);
    }
}

TEST(a_damaged_value_fails_the_future) {
    START(init);
    ferry_out *two = packed_int(1);
    ferry_put_int(two, 2);
    ck_assert_int_eq(ferry_succeed(shown(ferry_promise(), "p"), two), FERRY_EINVAL);
    ASSERT_SETTLES("p:invalid");
}

TEST(a_stale_future_is_an_error_even_when_its_slot_is_reused) {
    START(init);
    ferry_future stale[] = {ferry_promise(), 0, 12345, UINT64_MAX};
    ferry_succeed(stale[0], NULL);
    ferry_harness_advance(0);
    ferry_future fresh = ferry_promise();
    for (size_t i = 0; i < COUNT_OF(stale); i++) {
        ck_assert_int_eq(ferry_status(stale[i]), FERRY_ESTALE);
        ck_assert_int_eq(ferry_succeed(stale[i], NULL), FERRY_ESTALE);
        ck_assert_int_eq(ferry_listen(stale[i], show, "x"), FERRY_ESTALE);
        ck_assert_int_eq(ferry_keep(stale[i]), FERRY_ESTALE);
        ck_assert_int_eq(ferry_status(ferry_all(&stale[i], 1)), FERRY_ESTALE);
        ck_assert_int_eq(ferry_status(ferry_then(stale[i], NULL, NULL)), FERRY_ESTALE);
        ck_assert(!ferry_cancel(stale[i]) && !ferry_set_uncancellable(stale[i]));
    }
    ck_assert_int_eq(ferry_status(fresh), FERRY_PENDING);
}

TEST(a_kept_future_lasts_until_it_is_released) {
    START(init);
    ferry_future promise = ferry_promise();
    ck_assert_int_eq(ferry_release(promise), FERRY_EINVAL);
    ferry_keep(promise);
    ferry_succeed(promise, packed_int(3));
    ferry_harness_advance(10);
    shown(promise, "late");
    ASSERT_SETTLES("late=3");
    ck_assert_int_eq(ferry_release(promise), 0);
    ferry_harness_advance(0);
    ck_assert_int_eq(ferry_status(promise), FERRY_ESTALE);
}

TEST(only_a_failure_that_nobody_heard_is_counted) {
    START(init);
    ferry_reject(ferry_promise(), FERRY_EIO, "unheard");
    ferry_reject(shown(ferry_promise(), "p"), 0, NULL);
    ferry_cancel(ferry_promise());
    ASSERT_SETTLES("p:failed");
    ck_assert_uint_eq(self.seat->counters.value[COUNTER_failures_unheard], 1);
}

TEST(an_uncancellable_future_refuses_to_be_cancelled) {
    START(init);
    ferry_future soft = shown(ferry_promise(), "soft"), firm = shown(ferry_promise(), "firm");
    ck_assert(ferry_cancel(soft) && !ferry_set_uncancellable(soft));
    ck_assert(ferry_set_uncancellable(firm) && !ferry_cancel(firm));
    ASSERT_SETTLES("soft:cancelled");
    ferry_harness_stop();
    ASSERT_TRACE("firm:cancelled");
}

TEST(the_earliest_timeout_applies_unless_the_outcome_comes_first) {
    START(init);
    shown(ferry_timeout(ferry_timeout(ferry_promise(), 50), 80), "slow");
    ferry_future quick = shown(ferry_timeout(ferry_promise(), 50), "quick");
    ferry_harness_advance(49);
    ferry_succeed(quick, packed_int(1));
    ASSERT_SETTLES("quick=1");
    ferry_harness_advance(2);
    ASSERT_TRACE("slow:timeout");
}

static void run_named(void *name) {
    trace("%s", (char *)name);
}

TEST(scheduled_calls_run_in_order_of_time_unless_cancelled) {
    START(init);
    ferry_schedule(20, run_named, "late");
    ferry_cancel(ferry_schedule(5, run_named, "never"));
    shown(ferry_sleep(10), "sleep");
    ferry_schedule(0, run_named, "now");
    ASSERT_TRACE("");
    ferry_harness_advance(9);
    ASSERT_TRACE("now");
    ferry_harness_advance(12);
    ASSERT_TRACE("sleep=0 late");
}

static ferry_future step_to(ferry_future done, void *next) {
    show(done, "step");
    return *(ferry_future *)next;
}

TEST(a_chain_follows_its_step_or_keeps_the_value) {
    START(init);
    ferry_future first = ferry_promise(), second = ferry_promise(), none = 0;
    shown(ferry_then(ferry_then(first, step_to, &none), step_to, &second), "end");
    ferry_succeed(first, packed_int(1));
    ASSERT_SETTLES("step=1 step=1");
    ferry_succeed(second, packed_int(2));
    ASSERT_SETTLES("end=2");
}

TEST(a_step_that_returns_a_stale_future_fails_the_chain) {
    START(init);
    ferry_future stale = ferry_sleep(0);
    ferry_harness_advance(0);
    shown(ferry_then(ferry_sleep(0), step_to, &stale), "end");
    ASSERT_SETTLES("step=0 end:stale");
}

TEST(a_failure_skips_the_step_and_a_cancel_travels_back) {
    START(init);
    ferry_future failing = ferry_promise(), slow = shown(ferry_promise(), "slow");
    shown(ferry_then(failing, step_to, NULL), "end");
    ferry_reject(failing, FERRY_EIO, NULL);
    ASSERT_SETTLES("end:io");
    ferry_cancel(ferry_then(slow, step_to, NULL));
    ASSERT_SETTLES("slow:cancelled");
}

TEST(all_gives_the_values_in_the_order_asked) {
    START(init);
    ferry_future parts[] = {ferry_promise(), ferry_promise(), ferry_promise()};
    ferry_future all = ferry_all(parts, 3);
    ferry_keep(all);
    for (int i = 3; i--;) {
        ck_assert_int_eq(ferry_status(all), FERRY_PENDING);
        ferry_succeed(parts[i], i ? packed_int(i) : NULL);
        ferry_harness_advance(1);
    }
    ASSERT_BYTES(ferry_get_packed(ferry_result(all)), FERRY_STR("\x93\xc0\1\2"));
    ck_assert_int_eq(ferry_status(parts[2]), FERRY_ESTALE);
    ASSERT_BYTES(ferry_get_packed(ferry_result(ferry_all(NULL, 0))), FERRY_STR("\x90"));
    ck_assert_int_eq(ferry_status(ferry_first(NULL, 0)), FERRY_EINVAL);
}

TEST(first_takes_any_outcome_and_all_takes_a_failure) {
    START(init);
    ferry_future parts[] = {ferry_promise(), ferry_promise(), ferry_promise()};
    shown(ferry_all(parts, 3), "all");
    shown(ferry_first(parts, 3), "first");
    ferry_succeed(parts[1], packed_int(4));
    ASSERT_SETTLES("first=4");
    ferry_reject(parts[2], FERRY_EIO, NULL);
    ASSERT_SETTLES("all:io");
}

TEST(a_group_that_times_out_cancels_its_members) {
    START(init);
    ferry_future parts[] = {shown(ferry_promise(), "a"), shown(ferry_sleep(100), "b")};
    shown(ferry_timeout(ferry_all(parts, 2), 10), "all");
    ferry_harness_advance(11);
    ASSERT_TRACE("all:timeout a:cancelled b:cancelled");
}

TEST(a_long_chain_needs_no_deep_stack) {
    START(init);
    ferry_future first = ferry_promise(), last = first;
    for (int i = 0; i < 100000; i++) last = ferry_then(last, NULL, NULL);
    shown(last, "end");
    ferry_succeed(first, packed_int(5));
    ASSERT_SETTLES("end=5");
}

TEST(waiting_on_a_loop_is_an_error) {
    START(init);
    ck_assert_int_eq(ferry_wait(ferry_promise()), FERRY_EDEADLOCK);
}

enum { THREADS = 4, PROMISES = 2000 };
static ferry_future contested[PROMISES];
static int heard[PROMISES];

static void *complete_all(void *arg) {
    for (int i = 0; i < PROMISES; i++) ferry_succeed(contested[i], packed_int(i));
    return (void *)(uintptr_t)ferry_promise();
}

static void count_on_loop(ferry_future future, void *arg) {
    REQUIRE(self_on_loop);
    heard[ferry_get_i32(ferry_result(future))]++;
}

TEST(threads_may_race_to_complete_promises) {
    START(init);
    for (int i = 0; i < PROMISES; i++)
        ferry_listen(contested[i] = ferry_promise(), count_on_loop, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, complete_all, NULL));
    for (int i = 0; i < THREADS; i++) {
        void *made_off_the_loop;
        ferry_harness_advance(0);
        pthread_join(threads[i], &made_off_the_loop);
        ck_assert_ptr_null(made_off_the_loop);
    }
    ferry_harness_advance(0);
    for (int i = 0; i < PROMISES; i++) REQUIRE(heard[i] == 1);
}
