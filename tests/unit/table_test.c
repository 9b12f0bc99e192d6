/* The table against a model, at its limits, in damaged memory, and among racing processes. */
#include "tests/unit/table_model.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *filler(size_t length) {
    static char text[2 * ENTRY_SIZE];
    for (size_t i = 0; i + 1 < sizeof text; i++) text[i] = (char)('a' + i % 26);
    return text + sizeof text - 1 - length;
}

static const char *random_value(void) {
    static const char *const words[] = {"", "0", "-0", "7", "007", "+7", "-12", "1 ", "-", "x"};
    static const char *const edges[] = {"9223372036854775807", "9223372036854775808",
                                        "-9223372036854775808", "18446744073709551617"};
    static const size_t lengths[] = {ENTRY_INLINE_BYTES, ENTRY_INLINE_BYTES + 1, ENTRY_SIZE,
                                     ENTRY_SIZE + 1};
    uint64_t kind = random_below(4);
    if (kind == 0) return filler(lengths[random_below(COUNT_OF(lengths))] - KEY_LENGTH);
    if (kind == 1) return edges[random_below(COUNT_OF(edges))];
    return words[random_below(COUNT_OF(words))];
}

static operation random_operation(void) {
    static const uint64_t ttls[] = {0, 0, FERRY_TTL_KEEP, 1, 5, 40, 300};
    static const int64_t amounts[] = {1, -1, 0, 1000, INT64_MAX, INT64_MIN};
    operation op = {.verb = (verb)random_below(VERBS)};
    op.key = (int)random_below(KEYS);
    op.value = random_value();
    op.expected = random_below(3) ? random_value() : NULL;
    op.ttl = ttls[random_below(COUNT_OF(ttls))];
    op.amount = amounts[random_below(COUNT_OF(amounts))];
    return op;
}

static const uint32_t capacities[] = {1, 2, 7, 12, 17, 100};

TEST_EACH(random_operations_agree_with_the_model, 2 * COUNT_OF(capacities)) {
    random_seed(_i);
    uint32_t capacity = capacities[_i / 2];
    table first = table_make(capacity, _i % 2 ? 1 : UINT32_MAX), views[] = {first, first, first};
    model m = {.capacity = capacity, .now = START_TIME};
    for (int step = 0; step < 50000; step++) {
        table *t = &views[random_below(COUNT_OF(views))];
        t->now = m.now += random_below(2);
        operation op = random_operation();
        outcome got = {0}, wanted = model_run(&m, &op);
        operation_run(t, &op, &got);
        if (!outcome_equal(&got, &wanted))
            ck_abort_msg("step %d, verb %d: code %d, not %d", step, op.verb, got.code, wanted.code);
        if (step % 16 == 0) table_audit(t);
    }
}

static ferry_str numbered(const uint32_t *number) {
    return (ferry_str){(const char *)number, sizeof *number};
}

static uint32_t fill(table *t, uint32_t from, uint64_t ttl) {
    uint32_t key = from;
    int code;
    while (!(code = table_set(t, numbered(&key), numbered(&key), ttl))) key++;
    ck_assert_int_eq(code, FERRY_EFULL);
    return key - from;
}

TEST(it_holds_exactly_its_capacity_and_expired_keys_give_way) {
    enum { CAPACITY = 30000 };
    table t = table_make(CAPACITY, UINT32_MAX);
    ck_assert_uint_eq(fill(&t, 0, 0), CAPACITY);
    for (uint32_t key = 0; key < CAPACITY; key += 3)
        REQUIRE(!table_expire(&t, numbered(&key), 10 + key % 2));
    t.now += 9;
    ck_assert_uint_eq(fill(&t, CAPACITY, 0), 0);
    t.now++;
    ck_assert_uint_eq(fill(&t, CAPACITY, 0), CAPACITY / 6);
    t.now++;
    ck_assert_uint_eq(fill(&t, 2 * CAPACITY, 0), CAPACITY / 6);
    for (uint32_t key = 0; key < CAPACITY; key++)
        REQUIRE(table_delete(&t, numbered(&key)) == (key % 3 ? 0 : FERRY_EUNKNOWN));
    ck_assert_uint_eq(fill(&t, 3 * CAPACITY, 0), CAPACITY / 3 * 2);
}

TEST(empty_keys_and_endless_ttls_are_ordinary) {
    table t = table_make(4, 1);
    uint64_t ttl;
    ck_assert_int_eq(table_set(&t, (ferry_str){0}, (ferry_str){0}, UINT64_MAX - 1), 0);
    ck_assert_int_eq(table_ttl(&t, FERRY_STR(""), &ttl), 0);
    ck_assert_uint_eq(ttl, INT64_MAX - START_TIME);
    ck_assert_int_eq(table_set(&t, text_from(filler(ENTRY_SIZE + 1)), FERRY_STR(""), 0),
                     FERRY_ETOOBIG);
}

static size_t pages_touched(void *memory, size_t size) {
    size_t pages = size / (size_t)getpagesize() + 1, touched = 0;
    unsigned char *resident = must_alloc(pages);
    REQUIRE(mincore(memory, size, resident) == 0);
    for (size_t i = 0; i < pages; i++) touched += resident[i] & 1;
    free(resident);
    return touched;
}

TEST(only_pages_in_use_take_memory) {
    config *c = config_new();
    size_t size = table_size(c);
    void *memory = shared_zeros(size);
    madvise(memory, size, MADV_NOHUGEPAGE);
    table t;
    table_attach(&t, memory, c);
    table_release(&t, getpid());
    ck_assert_uint_le(pages_touched(memory, size), 5);
    for (int i = 0; i < 10000; i++) {
        REQUIRE(!table_set(&t, FERRY_STR("key"), FERRY_STR("value"), 10));
        REQUIRE(!table_delete(&t, FERRY_STR("key")));
    }
    ck_assert_uint_le(pages_touched(memory, size), 12);
    config_free(c);
}

TEST(each_table_has_a_secret_of_its_own) {
    config c = sized(8);
    table a, again, b;
    table_attach(&a, shared_zeros(table_size(&c)), &c);
    table_attach(&again, a.front, &c);
    table_attach(&b, shared_zeros(table_size(&c)), &c);
    ck_assert_mem_eq(&a.secret, &again.secret, sizeof a.secret);
    ck_assert_mem_ne(&a.secret, &b.secret, sizeof a.secret);
}

TEST(a_dead_writers_place_is_used_again) {
    table t = table_make(4, 1);
    for (pid_t i = 0; i < TABLE_WRITERS; i++) t.front->pids[i] = -1 - i;
    ck_assert_int_eq(table_set(&t, key_at(0), FERRY_STR(""), 0), FERRY_EBUSY);
    table_release(&t, -TABLE_WRITERS);
    ck_assert_uint_eq(fill(&t, 0, 0), 4);
}

/* Mostly small numbers, which pass for links and lengths, and so make cycles. */
static void damage(table *t) {
    struct {
        void *start;
        size_t size;
    } parts[] = {{t->chains, (t->bucket_count + 1) * sizeof *t->chains},
                 {t->entries, (t->capacity + 2) * sizeof *t->entries},
                 {t->front->writers, sizeof(table_writer)},
                 {t->soonest, sizeof *t->soonest}};
    size_t part = random_below(COUNT_OF(parts));
    size_t offset = random_below(parts[part].size / 4) * 4;
    if (part == 1) offset -= offset % sizeof(table_entry) / 32 * 32; /* the head of an entry */
    uint32_t word = (uint32_t)random_below(t->capacity + 2);
    if (!random_below(3)) word = (uint32_t)random_bits();
    memcpy((char *)parts[part].start + offset, &word, sizeof word);
}

TEST(damage_causes_neither_a_fault_nor_an_endless_loop) {
    unsigned noticed = 0;
    for (uint64_t round = 0; round < 500; round++) {
        table t = table_make(8, 2);
        for (int step = 0; step < 400; step++, t.now++) {
            if (step > 50 && step % 4 == 0) damage(&t);
            operation op = random_operation();
            table_prefetch(&t, (ferry_str[]){key_at(op.key)}, 1);
            noticed += operation_run(&t, &op, &(outcome){0}) == FERRY_EIO;
        }
        table_release(&t, getpid());
        table_unmake(&t);
    }
    ck_assert_uint_gt(noticed, 0);
}

enum { RACERS = 4, RACE_CAPACITY = 16, COUNTER_KEY = KEYS - 1 };

/* A value is one letter many times over, and the letter tells how many. */
static size_t letter_length(char letter) {
    return (size_t)(letter - 'a' + 1) * 5;
}

static void race_step(table *t) {
    char bytes[ENTRY_SIZE], letter = (char)('a' + random_below(26));
    ferry_str key = key_at((int)random_below(COUNTER_KEY));
    size_t length = letter_length(letter);
    uint64_t choice = random_below(4);
    int code;
    if (choice == 0) {
        code =
            table_set(t, key, (ferry_str){memset(bytes, letter, length), length}, random_below(4));
    } else if (choice == 1) {
        code = letter < 'n' ? table_delete(t, key) : table_expire(t, key, 2);
    } else if (!(code = table_get(t, key, bytes, &length))) {
        MUST(length == letter_length(bytes[0]) && !memcmp(bytes, bytes + 1, length - 1));
    }
    MUST(!code || code == FERRY_EUNKNOWN || code == FERRY_EFULL);
}

static pid_t racer_start(table t, uint64_t seed, _Atomic int64_t *counted) {
    pid_t parent = getpid(), pid = fork();
    if (pid) return pid;
    t.writer = NULL;
    random_seed((int)seed);
    while (getppid() == parent) {
        for (int i = 0; i < 20; i++) race_step(&t);
        int64_t sum;
        MUST(!table_increment(&t, key_at(COUNTER_KEY), 1, 0, &sum));
        ++*counted;
        t.now = START_TIME + (uint64_t)sum / 4;
    }
    _exit(0);
}

static void racer_kill(table *t, pid_t pid) {
    int status;
    kill(pid, SIGKILL);
    REQUIRE(waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    table_release(t, pid);
}

static void racers_advance(const _Atomic int64_t *counted) {
    for (int64_t goal = *counted + 500; *counted < goal;) usleep(100);
}

TEST(racing_processes_go_on_while_others_are_stopped_and_killed) {
    enum { KILLS = 100 };
    table t = table_make(RACE_CAPACITY, 3);
    _Atomic int64_t *counted = shared_zeros(sizeof *counted);
    ck_assert_int_eq(table_set(&t, key_at(COUNTER_KEY), FERRY_STR("0"), 0), 0);
    pid_t racers[RACERS];
    for (uint64_t i = 0; i < RACERS; i++) racers[i] = racer_start(t, i, counted);
    for (uint64_t i = 0; i < KILLS; i++) {
        pid_t stopped = racers[(i + 1) % RACERS], *killed = &racers[i % RACERS];
        kill(stopped, SIGSTOP);
        racers_advance(counted);
        racer_kill(&t, *killed);
        *killed = racer_start(t, RACERS + i, counted);
        kill(stopped, SIGCONT);
    }
    for (int i = 0; i < RACERS; i++) racer_kill(&t, racers[i]);
    table_audit(&t);

    /* A racer may die between an increment and its own count of it. */
    int64_t sum;
    ck_assert_int_eq(table_increment(&t, key_at(COUNTER_KEY), 0, 0, &sum), 0);
    ck_assert_int_ge(sum, *counted);
    ck_assert_int_le(sum, *counted + KILLS + RACERS);
}
