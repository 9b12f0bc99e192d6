/* A module's own settings. They stay text until the module says what it wants. */
#include "shared/config/setting.h"
#include "worker/module/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

static const module_setting *module_setting_find(ferry_module *m, const char *key) {
    for (size_t i = 0; key && i < m->config->setting_count; i++) {
        if (strcmp(m->config->settings[i].key, key) != 0) continue;
        m->setting_used[i] = true;
        return &m->config->settings[i];
    }
    return NULL;
}

static void setting_refuse(ferry_module *m, const module_setting *s, const char *wanted) {
    registry_fail(m, FERRY_EARGS, "%s: setting \"%s\" must be %s, not \"%s\"", s->origin, s->key,
                  wanted, s->value);
}

const char *ferry_setting(ferry_module *m, const char *key, const char *fallback) {
    const module_setting *s = module_setting_find(m, key);
    return s ? s->value : fallback;
}

int64_t ferry_setting_int(ferry_module *m, const char *key, int64_t fallback) {
    const module_setting *s = module_setting_find(m, key);
    if (!s) return fallback;
    char *end;
    errno = 0;
    int64_t value = strtoll(s->value, &end, 10);
    if (!errno && end != s->value && !*end) return value;
    setting_refuse(m, s, "a whole number");
    return fallback;
}

bool ferry_setting_bool(ferry_module *m, const char *key, bool fallback) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    const module_setting *s = module_setting_find(m, key);
    if (!s) return fallback;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(s->value, words[i]) == 0) return i % 2;
    setting_refuse(m, s, "true or false");
    return fallback;
}

static int64_t setting_quantity(ferry_module *m, const char *key, setting_type type,
                                int64_t fallback) {
    const module_setting *s = module_setting_find(m, key);
    if (!s) return fallback;
    uint64_t value;
    problem why = {0};
    if (!setting_parse(&(setting){.type = type, .most = INT64_MAX}, s->value, &value, &why))
        return (int64_t)value;
    registry_fail(m, FERRY_EARGS, "%s: setting \"%s\": %s", s->origin, s->key, why.text);
    return fallback;
}

int64_t ferry_setting_size(ferry_module *m, const char *key, int64_t fallback) {
    return setting_quantity(m, key, SETTING_SIZE, fallback);
}

int64_t ferry_setting_duration(ferry_module *m, const char *key, int64_t fallback) {
    return setting_quantity(m, key, SETTING_DURATION, fallback);
}
