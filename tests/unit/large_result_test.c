/* A large result is written in its worker's arena and read from there, and yet behaves as a copy.
 */
#include "tests/unit/support.h"
#include "worker/task/task.h"

enum { PIECE = 1000 };

static bool is_shared(const char *bytes) {
    return (uintptr_t)bytes - (uintptr_t)self.segment.memory < self.segment.size;
}

static ferry_future pieces_submit(uint32_t count, uint32_t inner, int ending) {
    ferry_out *args = ferry_pack();
    ferry_put_uint(args, count);
    ferry_put_uint(args, inner);
    ferry_put_int(args, ending);
    return ferry_submit("pieces", args);
}

static void pieces_check(ferry_in *in, uint32_t count) {
    REQUIRE(ferry_get_array(in) == count);
    for (uint32_t i = 0; i < count; i++)
        REQUIRE(text_equal(ferry_get_str(in), repeated((char)(i + count), PIECE)));
    REQUIRE(!ferry_end(in));
}

static bool written_in_place;

/* pieces(count, inner, ending): halfway through, it waits for another of `inner` pieces. */
static int pieces(ferry_call *call) {
    uint32_t count = ferry_get_u32(ferry_args(call)), inner = ferry_get_u32(ferry_args(call));
    ferry_put_array(ferry_reply(call), count);
    for (uint32_t i = 0; i < count; i++) {
        ferry_put_bin(ferry_reply(call), repeated((char)(i + count), PIECE));
        if (!inner || i != count / 2) continue;
        ferry_future other = pieces_submit(inner, 0, 0);
        REQUIRE(!ferry_wait(other));
        pieces_check(ferry_result(other), inner);
    }
    written_in_place = is_shared(ferry_out_bytes(ferry_reply(call)).ptr);
    return ferry_get_i32(ferry_args(call));
}

static int init(ferry_module *m) {
    return ferry_task(m, "pieces", pieces, NULL);
}

static void outcome_trace(ferry_future id, void *count) {
    if (ferry_status(id)) {
        trace("%s", ferry_error_name(ferry_status(id)));
        return;
    }
    pieces_check(ferry_result(id), (uint32_t)(uintptr_t)count);
    trace("%s", is_shared(ferry_get_packed(ferry_result(id)).ptr) ? "lent" : "copied");
}

static void pieces_run(uint32_t count, uint32_t inner, int ending) {
    ferry_listen(pieces_submit(count, inner, ending), outcome_trace, (void *)(uintptr_t)count);
    ferry_harness_advance(10);
}

TEST(only_a_large_result_is_left_in_place) {
    START(init);
    pieces_run(3, 0, 0);
    ck_assert(!written_in_place);
    pieces_run(300, 0, 0);
    ck_assert(written_in_place);
    ASSERT_TRACE("copied lent");
    ck_assert_uint_eq(submit_outstanding(), 0);
}

static void outcome_keep(ferry_future id, void *arg) {
    ferry_keep(id);
    REQUIRE(!is_shared(ferry_get_packed(ferry_result(id)).ptr));
}

TEST_EACH(a_kept_result_outlasts_those_that_take_its_place, 2) {
    START(init);
    ferry_future kept = pieces_submit(100, 0, 0);
    if (_i)
        ferry_keep(kept);
    else
        ferry_listen(kept, outcome_keep, NULL);
    ferry_harness_advance(10);
    for (int i = 0; i < 3; i++) pieces_run(101, 0, 0);
    pieces_check(ferry_result(kept), 100);
    ck_assert_uint_eq(submit_outstanding(), 0);
}

TEST(a_half_written_result_survives_the_tasks_that_it_waits_for) {
    START(init);
    pieces_run(200, 300, 0);
    ASSERT_TRACE("lent");
}

TEST(results_that_fail_or_outgrow_the_arena_leave_their_room_behind) {
    START(init, "max_message=1MiB");
    for (int i = 0; i < 100; i++) pieces_run(1000, 0, FERRY_EIO);
    trace_text[0] = 0;
    for (int i = 0; i < 5; i++) pieces_run(20000, 0, 0);
    ck_assert(!written_in_place);
    pieces_run(1000, 0, 0);
    ck_assert(written_in_place);
    ASSERT_TRACE("toobig toobig toobig toobig toobig lent");
}

static void outcome_resubmit(ferry_future id, void *arg) {
    ferry_listen(pieces_submit(1, 0, 0), outcome_trace, (void *)1);
}

TEST(listeners_find_room_in_a_queue_that_was_full_of_large_results) {
    START(init, "task_queue=16");
    for (int i = 0; i < 16; i++) ferry_listen(pieces_submit(20, 0, 0), outcome_resubmit, NULL);
    ferry_harness_advance(10);
    ck_assert_msg(*trace_text && !strstr(trace_text, "busy"), "%s", trace_text);
}

/* If this worker died now, its successor would take the cell's word for which blocks are in use. */
static void outcome_inspect(ferry_future id, void *arg) {
    const task_cell *cell = segment_ring(&self.segment, self.index).memory->cells;
    trace("%s %u", task_state_phase(cell->state) == TASK_DONE ? "held" : "free", cell->args.length);
}

TEST(a_held_cell_names_no_arguments_that_have_been_freed) {
    START(init);
    ferry_out *args = ferry_pack();
    for (int i = 0; i < 200; i++) ferry_put_uint(args, i ? 0 : 20);
    ferry_listen(ferry_submit("pieces", args), outcome_inspect, NULL);
    ferry_harness_advance(10);
    ASSERT_TRACE("held 0");
}
