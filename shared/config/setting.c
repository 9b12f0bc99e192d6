/* The values of settings, from text and back. */
#include "shared/config/setting.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

typedef struct unit {
    const char *name;
    uint64_t factor;
} unit;

/* A value is printed in the first unit that divides it. */
static const unit count_units[] = {{"", 1}, {0}};
static const unit size_units[] = {{"TiB", 1ULL << 40},
                                  {"GiB", 1 << 30},
                                  {"MiB", 1 << 20},
                                  {"KiB", 1 << 10},
                                  {"", 1},
                                  {"B", 1},
                                  {"G", 1 << 30},
                                  {"M", 1 << 20},
                                  {"K", 1 << 10},
                                  {"GB", 1000000000},
                                  {"MB", 1000000},
                                  {"KB", 1000},
                                  {0}};
static const unit duration_units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000},
                                      {"s", 1000},     {"ms", 1},      {0}};

static const struct {
    const unit *units;
    const char *form;
} quantities[] = {
    [SETTING_COUNT] = {count_units, "a whole number"},
    [SETTING_SIZE] = {size_units, "a size such as 4096, 64KiB or 16MiB"},
    [SETTING_DURATION] = {duration_units, "a time with its unit, such as 100ms, 30s or 2m"},
};

/* Even places are false, and odd ones true. */
static const char *const truths[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};

/* Reads "1.5 KiB" and the like. Anything too large for 64 bits becomes UINT64_MAX. */
static bool quantity_parse(setting_type type, const char *text, uint64_t *value) {
    uint64_t whole = 0, fraction = 0, scale = 1;
    if (!isdigit((uint8_t)*text)) return false;
    for (; isdigit((uint8_t)*text); text++)
        whole = whole < UINT64_MAX / 10 ? whole * 10 + (uint64_t)(*text - '0') : UINT64_MAX;
    if (type != SETTING_COUNT && *text == '.' && isdigit((uint8_t)text[1]))
        for (text++; isdigit((uint8_t)*text) && scale < 1000000; text++, scale *= 10)
            fraction = fraction * 10 + (uint64_t)(*text - '0');
    if (*text == ' ') text++;

    const unit *u = quantities[type].units;
    while (u->name && strcasecmp(u->name, text) != 0) u++;
    if (!u->name && (*text || whole || fraction)) return false; /* 0 needs no unit */
    /* Rounding up keeps a tiny value from becoming 0, which often means "no limit". */
    if (__builtin_mul_overflow(whole, u->factor, value) ||
        __builtin_add_overflow(*value, (fraction * u->factor + scale - 1) / scale, value))
        *value = UINT64_MAX;
    return true;
}

static int choice_parse(const setting *s, const char *text, uint64_t *value, problem *p) {
    const char *const *names = s->type == SETTING_BOOL ? truths : s->choices;
    suggestion near = {.word = text};
    for (uint64_t i = 0; names[i]; i++) {
        if (s->type == SETTING_ENUM) suggestion_offer(&near, names[i]);
        if (strcasecmp(names[i], text) != 0) continue;
        *value = s->type == SETTING_BOOL ? i % 2 : i;
        return 0;
    }
    problem_set(p, "expected %s, not \"%.200s\"", setting_range(s).text, text);
    return problem_suggest(p, near.best);
}

int setting_parse(const setting *s, const char *text, uint64_t *value, problem *p) {
    MUST(!setting_is_string(s));
    if (s->type == SETTING_BOOL || s->type == SETTING_ENUM) return choice_parse(s, text, value, p);
    if (!quantity_parse(s->type, text, value))
        return problem_set(p, "expected %s, not \"%.200s\"", quantities[s->type].form, text);
    if (!setting_allows(s, *value))
        return problem_set(p, "%.200s is out of range; use %s", text, setting_range(s).text);
    return 0;
}

static size_t choice_count(const setting *s) {
    size_t count = 0;
    while (s->choices[count]) count++;
    return count;
}

bool setting_allows(const setting *s, uint64_t value) {
    if (s->type == SETTING_BOOL) return value <= 1;
    if (s->type == SETTING_ENUM) return value < choice_count(s);
    return (value >= s->least && value <= s->most) || (!value && s->zero);
}

setting_text setting_format(const setting *s, uint64_t value) {
    setting_text out = {"0"};
    if (s->type == SETTING_BOOL || s->type == SETTING_ENUM) {
        snprintf(out.text, sizeof out.text, "%s", (s->choices ? s->choices : truths)[value]);
    } else if (value) {
        const unit *u = quantities[s->type].units;
        while (value % u->factor) u++;
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", value / u->factor, u->name);
    }
    return out;
}

setting_text setting_range(const setting *s) {
    if (s->type == SETTING_BOOL) return (setting_text){"true or false"};
    if (s->type == SETTING_PATH) return (setting_text){"a path"};
    if (s->type == SETTING_URL) return (setting_text){"a URL"};
    if (s->type == SETTING_USER) return (setting_text){"NAME or NAME:GROUP"};
    setting_text out = {""};
    if (s->type != SETTING_ENUM) {
        snprintf(out.text, sizeof out.text, "%.30s to %.30s%s", setting_format(s, s->least).text,
                 setting_format(s, s->most).text, s->zero ? ", or 0" : "");
        return out;
    }
    for (size_t i = 0; s->choices[i]; i++) {
        size_t used = strlen(out.text);
        const char *separator = s->choices[i + 1] ? ", " : " or ";
        snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? separator : "",
                 s->choices[i]);
    }
    return out;
}
