/* What a module may register, how mistakes are explained, and its settings and life hooks. */
#include "tests/unit/support.h"

static int mistake;

static int save(const void *state, ferry_out *out, uint32_t version) {
    return 0;
}
static int restore(void *state, ferry_in *in, uint32_t version) {
    return 0;
}
static int nothing(ferry_call *call) {
    return 0;
}

static int on_start(ferry_role role, void *name) {
    trace("start.%s", (char *)name);
    return strcmp(name, "bad") ? 0 : FERRY_EIO;
}

static void on_stop(ferry_role role, void *name) {
    trace("stop.%s", (char *)name);
}

static int register_late(ferry_role role, void *m) {
    return ferry_method(m, "late", nothing, NULL);
}

static const struct {
    ferry_state_spec state;
    const char *error;
} states[] = {
    {{.size = 8}, "could not move at a reload"},
    {{.size = 8, .version = 1, .save = save}, "needs both save and restore"},
    {{.version = 1, .save = save, .restore = restore}, "no size"},
    {{.size = 8, .save = save, .restore = restore}, "needs a version"},
    {{.size = 8, .version = 1, .min_version = 2, .save = save, .restore = restore}, "min_version"},
    {{.size = 8, .version = 1, .save = save, .restore = restore, .flags = 1},
     "both save and a flag"},
    {{.size = 8, .flags = FERRY_STATE_STAYS | FERRY_STATE_SCRATCH}, "clashing flags"},
    {{.size = SIZE_MAX, .flags = FERRY_STATE_STAYS}, "larger than"},
};

static int init_with_bad_state(ferry_module *m) {
    FERRY_HANDLER(m, "h", .state = states[mistake].state);
    return 0;
}

TEST_EACH(state_that_could_not_move_is_refused, COUNT_OF(states)) {
    mistake = _i;
    ck_assert_int_ne(ferry_harness_start(init_with_bad_state, NULL), 0);
    ASSERT_HAS(ferry_harness_error(), "module under-test: handler \"h\": ");
    ASSERT_HAS(ferry_harness_error(), states[_i].error);
}

/* Each case of init_with_mistake has the explanation of the same index. */
static const char *const explanations[] = {
    "method \"m\" is already registered by module under-test",
    "handler \"lines\" is already registered by module ferry",
    "unknown handler \"line\"; did you mean \"lines\"?",
    "pipeline \"p\" has no handlers",
    "its name has a space",
    "the name of a task must have 1 to",
    "task \"t\" has no function",
    "a delimiter must not be empty",
    "a length above 0",
    "width must be 1 to 8",
    "a field that this ferry does not know",
    "module under-test: no database",
    "FERRY_MODULE returned -20",
    "its start hook returned -20",
    "a stop hook has no function",
    "a singleton needs a kind of actor",
    "has more than 64 handlers",
    "registers a method outside FERRY_MODULE",
};

#define EIGHT_TIMES(text) text text text text text text text text

static int init_with_mistake(ferry_module *m) {
    struct {
        ferry_hooks known;
        size_t unknown;
    } newer = {.unknown = 1};
    ferry_method(m, "m", nothing, NULL);
    switch (mistake) {
    case 0:
        return ferry_blocking_method(m, "m", nothing, NULL);
    case 1:
        return FERRY_HANDLER(m, "lines", .read = echo_read);
    case 2:
        return ferry_pipeline(m, "p", "rpc line");
    case 3:
        return ferry_pipeline(m, "p", " ");
    case 4:
        return FERRY_HANDLER(m, "a b", .read = echo_read);
    case 5:
        return ferry_task(m, NULL, nothing, NULL);
    case 6:
        return ferry_task(m, "t", NULL, NULL);
    case 7:
        return ferry_framing_delimiter(m, "d", FERRY_STR(""));
    case 8:
        return ferry_framing_fixed(m, "f", 0);
    case 9:
        return ferry_framing_length(m, "l", &(ferry_length_field){.width = 9},
                                    sizeof(ferry_length_field));
    case 10:
        return ferry_handler(m, "h", &newer.known, sizeof newer);
    case 11:
        return ferry_module_fail(m, "no database");
    case 12:
        return FERRY_EIO;
    case 13:
        return ferry_on_start(m, on_start, "bad");
    case 14:
        return ferry_on_stop(m, NULL, NULL);
    case 15:
        return ferry_actor_singleton(m, "unregistered", "");
    case 16:
        return ferry_pipeline(m, "p", EIGHT_TIMES(EIGHT_TIMES("lines ")) "lines");
    default:
        return ferry_on_start(m, register_late, m);
    }
}

TEST_EACH(a_mistake_is_explained, COUNT_OF(explanations)) {
    mistake = _i;
    ck_assert_int_ne(ferry_harness_start(init_with_mistake, NULL), 0);
    ASSERT_HAS(ferry_harness_error(), explanations[_i]);
}

static int init_with_older_header(ferry_module *m) {
    ferry_hooks hooks = {.read = echo_read, .write = echo_read};
    memset(&hooks.write, 0xff, sizeof hooks - offsetof(ferry_hooks, write));
    ferry_pipeline(m, "p", "old");
    return ferry_handler(m, "old", &hooks, offsetof(ferry_hooks, write));
}

TEST(hooks_beyond_an_older_struct_are_absent) {
    START(init_with_older_header);
    ferry_client *client = ferry_client_connect("p");
    SEND(client, "x");
    ferry_client_end(client);
    ASSERT_TAKES(client, "x");
}

static int init_with_life_hooks(ferry_module *m) {
    ferry_on_start(m, on_start, "a");
    ferry_on_stop(m, on_stop, "a");
    ferry_on_start(m, on_start, "b");
    return ferry_on_stop(m, on_stop, "b");
}

TEST(stop_hooks_run_in_the_reverse_order) {
    START(init_with_life_hooks);
    ferry_harness_stop();
    ASSERT_TRACE("start.a start.b stop.b stop.a");
}

static int init_with_settings(ferry_module *m) {
    const char *host = ferry_setting(m, "db.host", "none");
    int64_t port = ferry_setting_int(m, "port", 1);
    trace("%s %d %d", host, (int)port, ferry_setting_bool(m, "safe", true));
    return 0;
}

TEST(settings_are_read_or_fall_back) {
    START(init_with_settings, "settings.db.host=here", "settings.port=-12", "settings.safe=false");
    ferry_harness_stop();
    START(init_with_settings);
    ASSERT_TRACE("here -12 0 none 1 1");
}

TEST(a_setting_of_the_wrong_form_fails_the_start) {
    ck_assert(ferry_harness_start(init_with_settings, (const char *[]){"settings.port=x", NULL}));
    ASSERT_HAS(ferry_harness_error(), "setting \"port\": expected a whole number");
    ferry_harness_stop();
    ck_assert(ferry_harness_start(init_with_settings, (const char *[]){"settings.safe=2", NULL}));
    ASSERT_HAS(ferry_harness_error(), "setting \"safe\": expected true or false");
}

static int init_with_quantities(ferry_module *m) {
    int64_t room = ferry_setting_size(m, "room", 1);
    trace("%d %d", (int)room, (int)ferry_setting_duration(m, "wait", 2));
    return 0;
}

TEST(sizes_and_times_take_the_units_of_the_server_s_own_settings) {
    START(init_with_quantities, "settings.room=2KiB", "settings.wait=3s");
    ferry_harness_stop();
    START(init_with_quantities);
    ASSERT_TRACE("2048 3000 1 2");
    ferry_harness_stop();
    ck_assert(ferry_harness_start(init_with_quantities, (const char *[]){"settings.wait=3", NULL}));
    ASSERT_HAS(ferry_harness_error(), "setting \"wait\": expected");
}
