/* The real outbox and router, with a writer that is stopped after each of its instructions. What
 * the router finds at a stop is what it would find if the writer had been killed there. */
#include "shared/bus/routing.h"
#include "tests/unit/stream_record.h"
#include "worker/bus/outbox.h"
#include "worker/loop/turn.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEFT_OF_LAP = 256, RECORDS = 6, FEWEST_STEPS = 500 };

/* The third runs into the overhang, and the fourth finds the outbox full. */
static const size_t lengths[RECORDS] = {1, 9, 300, 40, 2, 100};

static party writer = {.id = FIRST_OWNER};
static outbox box;
static uint64_t position, heard;
static _Atomic uint64_t *accepted;

static void wake_nobody(void) {
}

static void wait_by_looking(bool (*done)(void)) {
    while (!done()) continue;
}

static uint64_t slowest_reader(uint64_t floor, uint64_t tail, bool even_if_stalled) {
    return position;
}

static party *place_with_writer(const party *sender, bool *later) {
    return &writer;
}

static uint64_t stopped_clock(void) {
    return 0;
}

static void shared_memory_make(void) {
    static const router_host host = {.place = place_with_writer, .slowest = slowest_reader};
    static seat own_seat;
    self.config = config_new();
    self.seat = &own_seat;
    segment plan = segment_plan(self.config);
    MUST(segment_map(&self.segment, plan, segment_create(plan)) == 0);
    MUST(commons_map(&self.commons, self.config, commons_create(self.config)) == 0);
    box = segment_outbox(&self.segment, 0);
    accepted = memory_new(sizeof *accepted);
    router_start(&self.commons, &host);
}

static _Noreturn void writer_live(void) {
    static const courier by_looking = {wake_nobody, wait_by_looking};
    static const turn_driver driver = {stopped_clock, stopped_clock, NULL};
    turn_init(&driver);
    self.role = FERRY_TASK_WORKER;
    outbox_start(&by_looking);

    /* The numbered records begin just before the end of the first lap. */
    outbox_post(
        &(record){.type = RECORD_RESYNC, .payload = repeated(0, box.records.size - LEFT_OF_LAP)});
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL)) _exit(1);
    raise(SIGSTOP);
    for (uint64_t number = 1; number <= RECORDS; number++) {
        record r = numbered_record(number, lengths[number - 1]);
        if (outbox_send(&r)) _exit(1);
        *accepted = number;
    }
    _exit(0);
}

TEST(a_writer_that_ends_at_any_instruction_leaves_whole_records_and_all_that_were_accepted) {
    shared_memory_make();
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one); /* stepping is far quicker on one CPU */
    pid_t pid = fork();
    if (!pid) writer_live();

    int status = 0, steps = 0;
    for (; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status); steps++) {
        REQUIRE(router_take(&writer, box, true) == TAKE_ALL);
        router_publish();
        if (box.memory->waiting) box.memory->head = writer.head; /* so that its backlog is used */
        while (position < self.commons.bus->tail)
            position = numbered_read(self.commons.records, position, ++heard);
        REQUIRE(heard == *accepted || heard == *accepted + 1);
        REQUIRE(ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL) == 0);
    }
    ck_assert_int_eq(status, 0);
    ck_assert_uint_eq(heard, RECORDS);
    ck_assert_uint_gt(box.memory->head, 0);
    ck_assert_int_gt(steps, FEWEST_STEPS);
}

TEST(a_damaged_outbox_is_noticed_and_nothing_of_it_is_passed_on) {
    shared_memory_make();
    box.memory->tail = box.records.size + 8;
    ck_assert_int_eq(router_take(&writer, box, false), TAKE_DAMAGED);
    box.memory->tail = 8;
    ck_assert_int_eq(router_take(&writer, box, false), TAKE_DAMAGED);
    box.memory->tail = 1024;
    memset(box.records.memory, 0xff, 1024);
    ck_assert_int_eq(router_take(&writer, box, false), TAKE_DAMAGED);
    ck_assert(!router_publish());
}

TEST(damaged_handles_leave_no_actor_with_an_owner_that_has_gone) {
    shared_memory_make();
    bool later;
    ferry_handle first = directory_find(&writer, FERRY_STR("first"), false, &later);
    memset((void *)self.commons.handles.memory, 0, sizeof(handles_memory) + sizeof first);
    ck_assert_uint_ne(directory_find(&writer, FERRY_STR("second"), false, &later), first);
    directory_reset_party(&writer);
    ck_assert_uint_eq(writer.actors, 0);
    router_stop();
}

TEST(the_master_puts_right_the_ends_of_a_damaged_bus) {
    shared_memory_make();
    self.commons.bus->tail = self.commons.bus->floor = UINT64_MAX;
    router_publish();
    ck_assert_uint_eq(self.commons.bus->tail, 0);
    ck_assert_uint_eq(self.commons.bus->floor, 0);
}
