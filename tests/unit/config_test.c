/* The table of settings, their values, and packed configurations. */
#include "shared/base/text.h"
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "shared/config/setting.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <unistd.h>

static const setting *named(const char *name) {
    const setting *s = setting_find(text_from(name));
    ck_assert_ptr_nonnull(s);
    return s;
}

TEST(every_row_is_complete_and_has_a_field_of_its_own) {
    for (const setting *s = settings; s < settings + setting_count; s++) {
        ck_assert_ptr_eq(named(s->name), s);
        ck_assert_ptr_nonnull(s->description);
        ck_assert_msg(s->initial || setting_is_string(s), "%s has no default", s->name);
        for (const setting *other = settings; other < s; other++)
            ck_assert_uint_ne(other->offset, s->offset);
        if (s > settings && !s->section) ck_assert(s->per_listener == s[-1].per_listener);
    }
}

TEST(every_limit_has_a_row) {
    size_t rows = 0;
    for (size_t i = 0; i < setting_count; i++) rows += settings[i].per_listener;
    ck_assert_uint_eq(rows, sizeof(limits) / sizeof(uint64_t));
}

TEST(defaults_reach_their_fields) {
    config *c = config_new();
    ck_assert_uint_eq(c->workers, 1);
    ck_assert_uint_eq(c->limits.max_message, 16 << 20);
    ck_assert_uint_eq(c->limits.peer_timeout, 120000);
    ck_assert_uint_eq(c->stall_skip, 100);
    ck_assert_uint_eq(c->log_level, FERRY_INFO);
    ck_assert_uint_eq(c->dispatch, DISPATCH_LEAST_CONNECTIONS);
    ck_assert_uint_eq(c->when_full, WHEN_FULL_REJECT);
    char *control =
        geteuid() ? must_format("/tmp/ferry-%u/control", geteuid()) : strdup("/run/ferry/control");
    ck_assert_str_eq(c->control, control);
    free(control);
    config_free(c);
}

static const struct {
    const char *name, *text;
    uint64_t value;
    const char *printed;
} good_values[] = {
    {"workers", "256", 256, "256"},
    {"workers", "010", 10, "10"},
    {"task_workers", "0", 0, "0"},
    {"max_message", "1000", 1000, "1000"},
    {"max_message", "64KiB", 65536, "64KiB"},
    {"max_message", "64 kib", 65536, "64KiB"},
    {"max_message", "2m", 2 << 20, "2MiB"},
    {"max_message", "2MB", 2000000, "2000000"},
    {"max_message", "1.5MiB", 3 << 19, "1536KiB"},
    {"max_worker_memory", "64GiB", 64ULL << 30, "64GiB"},
    {"idle_timeout", "0", 0, "0"},
    {"idle_timeout", "250ms", 250, "250ms"},
    {"idle_timeout", "0.25s", 250, "250ms"},
    {"idle_timeout", "0.1ms", 1, "1ms"},
    {"idle_timeout", "120s", 120000, "2m"},
    {"idle_timeout", "24h", 86400000, "1d"},
    {"peer_timeout", "0s", 0, "0"},
    {"watch", "Yes", 1, "true"},
    {"watch", "off", 0, "false"},
    {"dispatch", "round-robin", DISPATCH_ROUND_ROBIN, "round-robin"},
    {"when_full", "wait", WHEN_FULL_WAIT, "wait"},
    {"log_level", "ERROR", FERRY_ERROR, "error"},
};

TEST_EACH(values_are_read_and_printed, COUNT_OF(good_values)) {
    const setting *s = named(good_values[_i].name);
    problem p = {""};
    uint64_t value = UINT64_MAX;
    ck_assert_msg(!setting_parse(s, good_values[_i].text, &value, &p), "%s", p.text);
    ck_assert_uint_eq(value, good_values[_i].value);
    setting_text printed = setting_format(s, value);
    ck_assert_str_eq(printed.text, good_values[_i].printed);
}

static const struct {
    const char *name, *text, *message;
} bad_values[] = {
    {"workers", "0", "use 1 to 256"},
    {"workers", "257", "out of range"},
    {"workers", "-1", "a whole number"},
    {"workers", "", "a whole number"},
    {"workers", "2.5", "a whole number"},
    {"workers", "4k", "a whole number"},
    {"workers", "0x10", "a whole number"},
    {"workers", "18446744073709551617", "out of range"},
    {"max_message", "513MiB", "use 1 to 512MiB"},
    {"max_message", "17179869185GiB", "out of range"},
    {"max_message", "1,000", "a size"},
    {"max_message", "5s", "a size"},
    {"task_timeout", "30", "with its unit"},
    {"task_timeout", "0", "out of range"},
    {"peer_timeout", "10ms", "1s to 1d, or 0"},
    {"watch", "maybe", "true or false"},
    {"dispatch", "round_robin", "did you mean \"round-robin\"?"},
};

TEST_EACH(bad_values_are_explained, COUNT_OF(bad_values)) {
    problem p = {""};
    uint64_t value;
    ck_assert(setting_parse(named(bad_values[_i].name), bad_values[_i].text, &value, &p));
    ck_assert_msg(strstr(p.text, bad_values[_i].message), "%s", p.text);
}

static config *sample_new(void) {
    config *c = config_new();
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (!setting_is_string(s)) *setting_number(s, c) = s->most ? s->most : 1;
    c->file = strdup("/etc/ferry.yaml");
    for (int i = 0; i < 5; i++) {
        module_config *m = config_add_module(c);
        *m = (module_config){must_format("/lib/m%d.so", i), strdup("m"), strdup("f:1"), NULL, 0};
        *config_add_module_setting(m) =
            (module_setting){strdup("db.host"), must_format("host%d", i), strdup("f:2")};
    }
    listener_config *l = config_add_listener(c);
    l->url = strdup("rpc://127.0.0.1:1");
    l->pipeline = strdup("rpc");
    l->origin = strdup("--listen");
    l->address.ss_family = AF_INET;
    l->address_length = 16;
    l->limits.max_depth = 7;
    return c;
}

static config *unpack(ferry_str bytes, problem *p) {
    ferry_in in = reader_over(bytes);
    return config_unpack(&in, p);
}

TEST(a_configuration_survives_packing) {
    config *before = sample_new();
    ferry_out out = {0};
    problem p = {""};
    ck_assert_int_eq(config_pack(before, &out), 0);
    ck_assert_int_eq(writer_check(&out, 1), 0);
    config *after = unpack(ferry_out_bytes(&out), &p);
    ck_assert_msg(after, "%s", p.text);
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (!setting_is_string(s))
            ck_assert_uint_eq(*setting_number(s, after), *setting_number(s, before));
    ck_assert_str_eq(after->file, before->file);
    ck_assert_uint_eq(after->module_count, 5);
    ck_assert_str_eq(after->modules[4].path, "/lib/m4.so");
    ck_assert_str_eq(after->modules[4].settings[0].value, "host4");
    ck_assert_str_eq(after->modules[4].settings[0].origin, "f:2");
    ck_assert_str_eq(after->listeners[0].pipeline, "rpc");
    ck_assert_uint_eq(after->listeners[0].address_length, 16);
    ck_assert_uint_eq(after->listeners[0].address.ss_family, AF_INET);
    ck_assert_mem_eq(&after->listeners[0].limits, &before->listeners[0].limits, sizeof(limits));
    config_free(before);
    config_free(after);
    writer_free(&out);
}

TEST(a_cut_configuration_is_refused) {
    config *c = sample_new();
    ferry_out out = {0};
    config_pack(c, &out);
    for (ferry_str bytes = ferry_out_bytes(&out); bytes.len--;) {
        problem p = {""};
        ck_assert(!unpack(bytes, &p) && p.text[0]);
    }
    config_free(c);
    writer_free(&out);
}

TEST(unknown_names_are_skipped_and_missing_ones_default) {
    problem p = {""};
    config *c = unpack(FERRY_STR("\x82\xa5novel\x92\x01\x80\xa7workers\x09"), &p);
    ck_assert_msg(c, "%s", p.text);
    ck_assert_uint_eq(c->workers, 9);
    ck_assert_uint_eq(c->task_queue, 8192);
    config_free(c);
}

TEST(a_packed_value_out_of_range_is_refused_by_name) {
    problem p = {""};
    ck_assert_ptr_null(unpack(FERRY_STR("\x81\xa9when_full\x09"), &p));
    ck_assert_str_eq(p.text, "this build of ferry needs \"when_full\" to be reject or wait");
}

TEST(a_reload_cannot_move_the_control_socket) {
    config *running = config_new(), *next = config_new();
    problem p = {""};
    next->workers = 5;
    ck_assert_int_eq(config_check_reload(running, next, &p), 0);
    next->control[1] = 'x';
    ck_assert_int_ne(config_check_reload(running, next, &p), 0);
    ck_assert_ptr_nonnull(strstr(p.text, "\"control\""));
    config_free(running);
    config_free(next);
}
