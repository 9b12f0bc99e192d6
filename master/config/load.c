/* The order in which flags, the file and the defaults make a configuration. */
#include "master/config/load.h"

#include "master/config/cpus.h"
#include "master/config/file.h"
#include "master/config/flags.h"
#include "master/config/tls.h"
#include "master/config/url.h"
#include "shared/base/must.h"
#include "shared/base/text.h"
#include "shared/log/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Takes everything but the listeners, which must wait for the top level's limits. */
static int apply_flags(draft *d, char *const *flags, const char **file) {
    flag_reader r = {.words = flags, .known = flags_of_server()};
    int status;
    while ((status = flags_next(&r, d->problem)) > 0) {
        place at = {r.flag->name, 0};
        if (r.flag->setting && draft_set(d, r.flag->setting, r.value, at)) return FERRY_EFAILED;
        if (r.flag == &r.known[FLAG_MODULE] && !draft_add_module(d, r.value, at))
            return FERRY_EFAILED;
        if (r.flag != &r.known[FLAG_CONFIG]) continue;
        if (*file) return problem_set(d->problem, "--config can be given only once");
        *file = r.value;
    }
    return status;
}

static int apply_listen_flags(draft *d, char *const *flags) {
    flag_reader r = {.words = flags, .known = flags_of_server()};
    while (flags_next(&r, d->problem) > 0) {
        if (r.flag != &r.known[FLAG_LISTEN]) continue;
        listener_config *l = draft_add_listener(d, r.value, (place){r.flag->name, 0});
        if (!l || draft_settle_limits(&l->limits, &d->stated, d->problem)) return FERRY_EFAILED;
    }
    return 0;
}

static int apply_file(draft *d, char *const *flags, const char *file) {
    config *c = d->config;
    c->file = place_path((place){"--config", 0}, file, d->problem);
    document *yaml = c->file ? document_read(file, d->problem) : NULL;
    if (!yaml) return FERRY_EFAILED;
    const node *root = document_root(yaml);
    int failed = file_read_settings(d, root, NULL) || apply_listen_flags(d, flags) ||
                 (!c->module_count && file_read_modules(d, root)) ||
                 (!c->listener_count && file_read_listeners(d, root));
    document_free(yaml);
    return failed;
}

static int check_listeners_avoid(const draft *d, const listener_config *own, const char *what) {
    for (size_t i = 0; i < d->config->listener_count; i++) {
        const listener_config *l = &d->config->listeners[i];
        if (url_conflicts(own, l))
            return problem_set(d->problem, "%s: %s needs an address that %s already has", l->origin,
                               l->url, what);
    }
    return 0;
}

static int check_admin(const draft *d, const listener_config *control) {
    listener_config admin = {0};
    place at = stated_place(&d->stated, "admin");
    int failed = url_parse(&admin, d->config->admin, at, d->problem) ||
                 check_listeners_avoid(d, &admin, "the admin listener");
    if (!failed && url_conflicts(&admin, control))
        failed = place_fail(at, d->problem,
                            "%s needs an address that the control socket already has", admin.url);
    listener_config_fini(&admin);
    return failed;
}

/* The sockets that the master serves itself need addresses of their own too. */
static int check_own_sockets(const draft *d) {
    listener_config control = {0};
    problem cause = {""};
    if (url_unix_address(d->config->control, &control.address, &control.address_length, &cause))
        return place_fail(stated_place(&d->stated, "control"), d->problem, "%s", cause.text);
    return check_listeners_avoid(d, &control, "the control socket") ||
           (d->config->admin && check_admin(d, &control));
}

static int settle_tls(draft *d) {
    for (size_t i = 0; i < d->config->listener_count; i++)
        if (tls_config_settle(&d->config->listeners[i], d->config, d->problem))
            return FERRY_EFAILED;
    return 0;
}

/* A message, its answer and a copy of that each lie in a block that may be half empty. */
static int settle_worker_buffers(draft *d) {
    enum { MESSAGE_RATIO = 8 };
    config *c = d->config;
    if (stated_place(&d->stated, "max_worker_buffers").source) return 0;
    for (size_t i = 0; i < c->listener_count; i++)
        c->max_worker_buffers =
            MAX(c->max_worker_buffers, MESSAGE_RATIO * c->listeners[i].limits.max_message);
    return 0;
}

static int draft_fill(draft *d, char *const *flags) {
    const char *file = NULL;
    return apply_flags(d, flags, &file) ||
           (file ? apply_file(d, flags, file) : apply_listen_flags(d, flags)) ||
           draft_settle_limits(&d->config->limits, &d->stated, d->problem) ||
           check_own_sockets(d) || settle_tls(d) || settle_worker_buffers(d);
}

/* Sets a count that was left to the CPUs, and notes it in `report`. */
static void count_workers(draft *d, const char *name, uint64_t cpus, char *report, size_t size) {
    const setting *s = setting_find(text_from(name));
    if (d->stated.at[s - settings].source && !d->automatic[s - settings]) return;
    uint64_t *count = setting_number(s, d->config);
    *count = MIN(cpus, s->most);
    size_t used = strlen(report);
    snprintf(report + used, size - used, "%s%s: %" PRIu64, used ? ", " : "", name, *count);
}

static void count_cpus(draft *d) {
    double quota = cpus_in_quota("/proc/self");
    uint64_t affinity = cpus_in_affinity(), cpus = cpus_usable(affinity, quota);
    char reason[64], report[64] = "";
    if (cpus < affinity) {
        snprintf(reason, sizeof reason, "the cgroup's CPU quota is %g", quota);
    } else {
        snprintf(reason, sizeof reason, "the affinity mask has %" PRIu64 " CPU%s", cpus,
                 cpus == 1 ? "" : "s");
    }
    count_workers(d, "workers", cpus, report, sizeof report);
    count_workers(d, "task_workers", MAX(cpus, 2), report, sizeof report);
    if (config_has_tls(d->config)) count_workers(d, "tls_workers", cpus, report, sizeof report);
    if (report[0] && d->config->log_level <= FERRY_INFO) log_info("%s, since %s", report, reason);
}

config *config_load(char *const *flags, problem *p) {
    draft d = {.config = config_new(), .problem = p};
    if (draft_fill(&d, flags)) {
        config_free(d.config);
        return NULL;
    }
    count_cpus(&d);
    return d.config;
}

int config_require_listener(const config *c, problem *p) {
    if (c->listener_count) return 0;
    return problem_set(p, "there is no listener; give --listen, or `listen` in the file");
}

int config_check_flags(char *const *flags, bool *may_listen, problem *p) {
    draft d = {.config = config_new(), .problem = p};
    flag_reader r = {.words = flags, .known = flags_of_server()};
    int status;
    *may_listen = false;
    while ((status = flags_next(&r, p)) > 0) {
        const setting *s = r.flag->setting;
        *may_listen |= r.flag == &r.known[FLAG_LISTEN] || r.flag == &r.known[FLAG_CONFIG];
        if (s && !setting_is_string(s) && draft_set(&d, s, r.value, (place){s->flag, 0})) break;
    }
    config_free(d.config);
    return status ? FERRY_EFAILED : 0;
}

char *config_load_control(const char *file, problem *p) {
    document *yaml = document_read(file, p);
    if (!yaml) return NULL;
    draft d = {.config = config_new(), .problem = p};
    int failed = file_read_settings(&d, document_root(yaml), setting_find(FERRY_STR("control")));
    char *control = failed ? NULL : must_format("%s", d.config->control);
    config_free(d.config);
    document_free(yaml);
    return control;
}
