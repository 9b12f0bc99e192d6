/* Reads and checks the module's settings. */
#include "bridge.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, LONGEST_TOPIC = 1024 };

bridge_settings settings;

static int topics_compare(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int topic_compare(const void *key, const void *entry) {
    const ferry_str *wanted = key;
    ferry_str name = ferry_cstr(*(const char *const *)entry);
    int order = memcmp(wanted->ptr, name.ptr, wanted->len < name.len ? wanted->len : name.len);
    return order ? order : (wanted->len > name.len) - (wanted->len < name.len);
}

bool settings_has_topic(ferry_str topic) {
    return bsearch(&topic, settings.topics, settings.topic_count, sizeof(char *), topic_compare);
}

typedef int64_t number_reader(ferry_module *m, const char *key, int64_t fallback);

static int64_t number_read(ferry_module *m, number_reader *read, const char *key, int64_t fallback,
                           int64_t most) {
    int64_t value = read(m, key, fallback);
    char reason[128];
    snprintf(reason, sizeof reason, "setting \"%s\" must be from 1 to %" PRId64, key, most);
    if (value < 1 || value > most) ferry_module_fail(m, reason);
    return value;
}

static int topics_read(ferry_module *m) {
    for (settings.topic_count = 0;; settings.topic_count++) {
        char key[32];
        snprintf(key, sizeof key, "topics.%zu", settings.topic_count);
        const char *topic = ferry_setting(m, key, NULL);
        if (!topic) break;
        if (settings.topic_count == MOST_TOPICS || strlen(topic) > LONGEST_TOPIC)
            return ferry_module_fail(m, "\"topics\" can have 1024 names, of 1024 bytes each");
        settings.topics[settings.topic_count] = topic;
    }
    qsort(settings.topics, settings.topic_count, sizeof(char *), topics_compare);
    return settings.topic_count ? 0 : ferry_module_fail(m, "it needs a list of \"topics\"");
}

/* The scheme becomes the name of the bridge's own pipeline. */
static int url_read(ferry_module *m) {
    const char *url = ferry_setting(m, "url", "");
    if (strncmp(url, "redis://", 8) != 0 && strncmp(url, "redis+", 6) != 0)
        return ferry_module_fail(m, "it needs a \"url\": redis://HOST:PORT, "
                                    "redis+tls://HOST:PORT or redis+unix://PATH");
    snprintf(settings.url, sizeof settings.url, "redis-bridge-link%s", url + strlen("redis"));
    return ferry_check_url(m, url);
}

int settings_read(ferry_module *m) {
    settings.user = ferry_setting(m, "user", NULL);
    settings.password = ferry_setting(m, "password", NULL);
    settings.stream = ferry_setting(m, "stream", "ferry");
    settings.max_stream = number_read(m, ferry_setting_int, "max_stream", 100000, INT32_MAX);
    settings.max_backlog = number_read(m, ferry_setting_size, "max_backlog", 16L * MIB, 256L * MIB);
    settings.max_message = number_read(m, ferry_setting_size, "max_message", MIB, 16L * MIB);
    settings.timeout = number_read(m, ferry_setting_duration, "timeout", 10000, INT32_MAX);
    if (settings.user && !settings.password)
        return ferry_module_fail(m, "\"user\" needs a \"password\" beside it");
    if (!settings.stream[0] || strlen(settings.stream) > LONGEST_STREAM_NAME)
        return ferry_module_fail(m, "the name of the \"stream\" must have 1 to 256 bytes");
    return url_read(m) || topics_read(m) ? FERRY_EFAILED : 0;
}
