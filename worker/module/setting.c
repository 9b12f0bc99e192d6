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
    registry_fail(m, FERRY_EARGS, "%s: setting \"%s\": expected a whole number, not \"%.200s\"",
                  s->origin, s->key, s->value);
    return fallback;
}

/* Reads a value as the server reads its own settings of that type. */
static int64_t module_setting_parse(ferry_module *m, const char *key, setting_type type,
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

bool ferry_setting_bool(ferry_module *m, const char *key, bool fallback) {
    return module_setting_parse(m, key, SETTING_BOOL, fallback);
}

int64_t ferry_setting_size(ferry_module *m, const char *key, int64_t fallback) {
    return module_setting_parse(m, key, SETTING_SIZE, fallback);
}

int64_t ferry_setting_duration(ferry_module *m, const char *key, int64_t fallback) {
    return module_setting_parse(m, key, SETTING_DURATION, fallback);
}
