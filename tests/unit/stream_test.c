/* The ring of records, and the table of handles. */
#include "shared/bus/handles.h"
#include "tests/unit/stream_record.h"

static uint64_t head;

static uint64_t floor_at_head(uint64_t needed) {
    return head;
}

TEST_EACH(records_of_any_size_arrive_whole_and_in_order, 8) {
    random_seed(_i);
    stream_writer w = {.stream = stream_new(1 << 12, 1 << 14), .raise_floor = floor_at_head};
    uint64_t written = 0, read = 0;
    while (written < 20000 || read < written) {
        for (size_t n = random_below(8); n && written < 20000; n--) {
            record r = numbered_record(++written, random_scaled(14));
            REQUIRE(stream_put(&w, &r) == 0);
        }
        stream_catch_up(&w);
        REQUIRE(w.tail - head <= w.stream.size && (head != w.tail || read == written));
        for (size_t n = random_below(12); n && head != w.tail; n--)
            head = numbered_read(w.stream, head, ++read);
    }
    ck_assert(head == w.tail && !w.backlog.data);
}

TEST(a_damaged_record_is_refused_or_lies_within_the_memory) {
    stream s = stream_new(1 << 12, 1 << 14);
    int refused = 0;
    for (int i = 0; i < 10000; i++) {
        uint64_t at = random_below(1 << 16) * 8;
        uint64_t lengths = random_scaled(20) | random_scaled(12) << 32 | random_scaled(12) << 48;
        memcpy(s.memory + at % s.size, &lengths, sizeof lengths);
        record r;
        uint64_t next = stream_read(s, at, &r);
        refused += !next;
        REQUIRE(!next ||
                (next > at && r.payload.ptr + r.payload.len <= s.memory + s.size + s.overhang));
    }
    ck_assert(refused > 0 && refused < 10000);
}

enum { CAPACITY = 8, OWNER = FIRST_OWNER, OTHER = LAST_OWNER };

static handles handles_new(void) {
    return (handles){memory_new(sizeof(handles_memory) + CAPACITY * sizeof(uint64_t)), CAPACITY};
}

TEST(a_handle_that_has_ended_never_names_its_successor) {
    handles all = handles_new();
    ferry_handle old = handles_take(all, OWNER);
    handles_free(all, old, false);
    for (int i = 0; i < CAPACITY; i++) ck_assert(handles_take(all, OTHER) != old);
    ck_assert(!handles_owner(all, old) && !handles_watch(all, old) &&
              !handles_give(all, old, OWNER));
    handles_free(all, old, true);
    ck_assert(!handles_take(all, OWNER));
}

TEST(a_watched_handle_stays_watched_when_it_moves_and_ends_once) {
    handles all = handles_new();
    ferry_handle h = handles_take(all, OWNER);
    ck_assert(handles_watch(all, h) && handles_give(all, h, OTHER));
    ck_assert(handles_free(all, h, false));
    ck_assert_uint_eq(handles_next_of(all, OTHER, &(uint32_t){0}), h);
    ck_assert_uint_eq(handles_next_of(all, OWNER, &(uint32_t){0}), 0);
    ck_assert(handles_free(all, h, true));
    ck_assert(!handles_free(all, h, true) && !handles_owner(all, h));
}

TEST(a_full_table_is_not_searched_again_until_there_is_room) {
    handles all = handles_new();
    ferry_handle last = 0;
    for (int i = 0; i < CAPACITY; i++) last = handles_take(all, OWNER);
    ck_assert(last && !handles_take(all, OWNER));
    uint64_t cursor = all.memory->cursor;
    ck_assert(!handles_take(all, OWNER) && all.memory->cursor == cursor);
    handles_free(all, last, false);
    ck_assert(handles_take(all, OWNER));
}
