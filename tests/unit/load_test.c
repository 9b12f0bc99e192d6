/* What flags, YAML files and cgroup files turn into. tests/system/test_config.py has the errors. */
#include "master/config/cpus.h"
#include "master/config/load.h"
#include "shared/base/must.h"
#include "shared/log/log.h"
#include "tests/unit/support.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define LOAD(yaml, ...) load(yaml, (char *[]){"--config", "etc/ferry.yaml", __VA_ARGS__})

static char folder[32];
static config *c;

static void setup(void) {
    log_start("test", FERRY_WARN);
    snprintf(folder, sizeof folder, "/tmp/ferry-test-XXXXXX");
    ck_assert(mkdtemp(folder) && !chdir(folder));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    return remove(path);
}

static void teardown(void) {
    config_free(c);
    c = NULL;
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

FIXTURE(setup, teardown)

static void write_file(const char *path, const char *text) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        char *parent = must_copy(path, (size_t)(slash - path));
        mkdir(parent, 0700);
        free(parent);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && !fclose(file));
}

static void load(const char *yaml, char *const *flags) {
    problem p = {""};
    write_file("etc/ferry.yaml", yaml);
    config_free(c);
    c = config_load(flags, &p);
    ck_assert_msg(c, "%s", p.text);
}

static void assert_in_folder(const char *path, const char *expected) {
    ck_assert_msg(!strncmp(path, folder, strlen(folder)), "%s", path);
    ck_assert_str_eq(path + strlen(folder), expected);
}

static void assert_settings(const module_config *m, const char *expected) {
    char all[256] = "";
    for (size_t i = 0; i < m->setting_count; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s=%s;", m->settings[i].key,
                 m->settings[i].value);
    ck_assert_str_eq(all, expected);
}

static const char *const spellings[] = {
    "workers: 3\nmodules:\n  - a.so\n",
    "\xef\xbb\xbfworkers: 3\r\nmodules:\r\n  - a.so\r\n",
    "---\n# note\nworkers:\t'3' # note\nmodules: a.so\n...\n",
    "{\"workers\": \"3\", \"modules\": [{\"path\": \"./a.so\", \"settings\": null}]}",
    "workers: !!str 3\nlisten:\nmodules: {path: a.so}\n---\n",
    "x-base: &base {workers: 9, modules: [a.so]}\n<<: *base\nworkers: 3",
    "x-a: &a {workers: 3}\nx-b: &b {workers: 4, modules: [a.so]}\n<<: [*a, *b]",
};

TEST_EACH(every_spelling_of_a_file_means_the_same, COUNT_OF(spellings)) {
    LOAD(spellings[_i], NULL);
    ck_assert_uint_eq(c->workers, 3);
    ck_assert_uint_eq(c->module_count, 1);
    ck_assert_str_eq(c->modules[0].name, "a");
    assert_in_folder(c->modules[0].path, "/etc/a.so");
}

TEST_EACH(an_empty_file_sets_nothing, 2) {
    LOAD(_i ? "# nothing\n" : "", NULL);
    ck_assert_uint_eq(c->module_count + c->listener_count, 0);
    ck_assert_uint_eq(c->task_queue, 8192);
}

TEST(flags_override_settings_and_replace_lists) {
    const char *yaml = "workers: 3\ntask_workers: 5\nwatch: true\nmax_depth: 9\n"
                       "modules: [a.so, b.so]\nlisten: [rpc://127.0.0.1:1]";
    LOAD(yaml, "--workers", "2", "--workers=4", "--module", "c.so", "--watch=false", NULL);
    ck_assert(c->workers == 4 && c->task_workers == 5 && !c->watch);
    ck_assert(c->module_count == 1 && c->listener_count == 1);
    ck_assert_str_eq(c->listeners[0].origin, "etc/ferry.yaml:6");

    LOAD(yaml, "--listen=a://127.0.0.1:0", "--listen", "b://127.0.0.1:0", NULL);
    ck_assert(c->module_count == 2 && c->listener_count == 2);
    ck_assert_str_eq(c->listeners[1].pipeline, "b");
    ck_assert_str_eq(c->listeners[1].origin, "--listen");
    ck_assert_uint_eq(c->listeners[1].limits.max_depth, 9);
}

TEST(paths_are_relative_to_where_they_are_written) {
    LOAD("control: run/c\nmodules: [../a.so]\nlisten: [rpc+unix://./s]", NULL);
    assert_in_folder(c->file, "/etc/ferry.yaml");
    assert_in_folder(c->control, "/etc/run/c");
    assert_in_folder(c->modules[0].path, "/etc/../a.so");
    assert_in_folder(((struct sockaddr_un *)&c->listeners[0].address)->sun_path, "/etc/s");
    assert_in_folder(c->listeners[0].url + strlen("rpc+unix://"), "/etc/s");

    LOAD("", "--control", "c", "--module", "a.so", "--listen", "rpc+unix://s", NULL);
    assert_in_folder(c->control, "/c");
    assert_in_folder(c->modules[0].path, "/a.so");
    assert_in_folder(c->listeners[0].url + strlen("rpc+unix://"), "/s");
}

TEST(a_symbolic_link_stays_in_a_path) {
    write_file("release/a.so", "");
    ck_assert_int_eq(symlink("release", "current"), 0);
    LOAD("", "--module", "current/a.so", NULL);
    assert_in_folder(c->modules[0].path, "/current/a.so");
}

TEST(urls_become_addresses) {
    LOAD("listen:\n- line-echo://localhost:80/\n- rpc://[::1]:80\n- rpc://127.0.0.2:80", NULL);
    const struct sockaddr_in *v4 = (void *)&c->listeners[0].address;
    const struct sockaddr_in6 *v6 = (void *)&c->listeners[1].address;
    ck_assert_str_eq(c->listeners[0].pipeline, "line-echo");
    ck_assert(v4->sin_family == AF_INET && ntohs(v4->sin_port) == 80);
    ck_assert_uint_eq(ntohl(v4->sin_addr.s_addr), INADDR_LOOPBACK);
    ck_assert(v6->sin6_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr));
    ck_assert_uint_eq(c->listeners[1].address_length, sizeof *v6);
}

TEST(module_settings_are_flattened) {
    LOAD("modules:\n- path: a.so\n  settings:\n    db: {host: h, port: 010}\n"
         "    topics: [x, {y: 'null'}]\n    unset: ~\n    empty: ''\n    '<<': 1",
         NULL);
    assert_settings(&c->modules[0],
                    "db.host=h;db.port=010;topics.0=x;topics.1.y=null;empty=;<<=1;");
    ck_assert_str_eq(c->modules[0].settings[2].origin, "etc/ferry.yaml:5");
}

TEST(variables_are_expanded_once) {
    setenv("FULL", "a: [${FULL}]", 1);
    setenv("EMPTY", "", 1);
    unsetenv("UNSET");
    LOAD("workers: ${UNSET:-7}\nx-unused: ${UNSET}\nmodules:\n- path: a.so\n  settings:\n"
         "    a: <${FULL}>\n    b: ${EMPTY}\n    c: ${EMPTY:-x:y}\n    d: $${FULL} $5 $",
         NULL);
    ck_assert_uint_eq(c->workers, 7);
    assert_settings(&c->modules[0], "a=<a: [${FULL}]>;b=;c=x:y;d=${FULL} $5 $;");
}

static void assert_limits(const limits *l, uint64_t low, uint64_t high, uint64_t most) {
    ck_assert_uint_eq(l->low_water, low);
    ck_assert_uint_eq(l->high_water, high);
    ck_assert_uint_eq(l->max_output, most);
}

TEST(limits_that_are_not_given_follow_those_that_are) {
    LOAD("listen:\n"
         "- a://127.0.0.1:0\n"
         "- {url: a://127.0.0.1:0, max_message: 1KiB}\n"
         "- {url: a://127.0.0.1:0, max_message: 512MiB}\n"
         "- {url: a://127.0.0.1:0, high_water: 4KiB}\n"
         "- {url: a://127.0.0.1:0, max_output: 64KiB}\n"
         "max_message: 32MiB",
         NULL);
    assert_limits(&c->limits, 64 << 10, 256 << 10, 128 << 20);
    assert_limits(&c->listeners[0].limits, 64 << 10, 256 << 10, 128 << 20);
    assert_limits(&c->listeners[1].limits, 64 << 10, 256 << 10, 64 << 20);
    assert_limits(&c->listeners[2].limits, 64 << 10, 256 << 10, 1 << 30);
    assert_limits(&c->listeners[3].limits, 1 << 10, 4 << 10, 128 << 20);
    assert_limits(&c->listeners[4].limits, 4 << 10, 16 << 10, 64 << 10);
    ck_assert_uint_eq(c->max_worker_buffers, UINT64_C(4) << 30);

    LOAD("max_output: 2MiB\nlisten: {url: a://127.0.0.1:0, max_message: 32MiB}", NULL);
    assert_limits(&c->listeners[0].limits, 64 << 10, 256 << 10, 2 << 20);
}

TEST(the_tightest_quota_up_the_unified_hierarchy_counts) {
    write_file("self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/a rw\n"
                                 "2 1 0:2 / fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    write_file("self/cgroup", "0::/a/b:c/d\n");
    write_file("fs/a/b:c/d/cpu.max", "max 100000\n");
    ck_assert_double_eq(cpus_in_quota("self"), 0);
    write_file("fs/a/b:c/cpu.max", "200000 100000\n");
    ck_assert_double_eq(cpus_in_quota("self"), 2);
    write_file("fs/a/cpu.max", "25000 50000\n");
    write_file("fs/cpu.max", "800000 100000\n");
    ck_assert_double_eq(cpus_in_quota("self"), 0.5);
    ck_assert_double_eq(cpus_in_quota("missing"), 0);
}

TEST(a_container_sees_its_v1_quota_at_the_mount) {
    write_file("self/mountinfo", "2 1 0:2 /box set rw - cgroup cgroup rw,cpuset\n"
                                 "3 1 0:3 /box fs rw - cgroup cgroup rw,cpu,cpuacct\n");
    write_file("self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/box/app\n0::/\n");
    write_file("fs/app/cpu.cfs_quota_us", "-1\n");
    write_file("fs/app/cpu.cfs_period_us", "100000\n");
    write_file("fs/cpu.cfs_quota_us", "150000\n");
    write_file("fs/cpu.cfs_period_us", "100000\n");
    ck_assert_double_eq(cpus_in_quota("self"), 1.5);
    write_file("self/cgroup", "4:cpu,cpuacct:/boxed\n");
    ck_assert_double_eq(cpus_in_quota("self"), 0);
}

TEST(a_quota_is_rounded_up_and_held_to_the_affinity_mask) {
    ck_assert_uint_eq(cpus_usable(8, 0), 8);
    ck_assert_uint_eq(cpus_usable(8, 0.5), 1);
    ck_assert_uint_eq(cpus_usable(8, 2), 2);
    ck_assert_uint_eq(cpus_usable(8, 2.1), 3);
    ck_assert_uint_eq(cpus_usable(1, 4), 1);
}
