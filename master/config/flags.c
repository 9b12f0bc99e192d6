/* The grammar of flags: --name VALUE, --name=VALUE, and -- before operands. */
#include "master/config/flags.h"

#include "shared/base/text.h"

#include <ctype.h>
#include <stdio.h>

const flag *flags_of_server(void) {
    static const char *const value_names[] = {
        [SETTING_COUNT] = "N", [SETTING_SIZE] = "SIZE", [SETTING_DURATION] = "TIME",
        [SETTING_BOOL] = NULL, [SETTING_ENUM] = "NAME", [SETTING_PATH] = "PATH",
        [SETTING_URL] = "URL", [SETTING_USER] = "NAME"};
    static flag all[FLAG_LISTEN + 1 + SETTINGS_MOST + 1] = {
        [FLAG_CONFIG] = {"--config", "FILE", "A YAML file of settings, which flags override", NULL},
        [FLAG_MODULE] = {"--module", "FILE",
                         "A module to load, or the name of a shipped one; may be repeated", NULL},
        [FLAG_LISTEN] = {"--listen", "URL",
                         "Where to listen, as in rpc://127.0.0.1:7000; may be repeated", NULL},
    };
    flag *next = &all[FLAG_LISTEN + 1];
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (s->flag) *next++ = (flag){s->flag, value_names[s->type], s->description, s};
    return all;
}

/* A negative number is an operand. */
static bool is_flag(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((uint8_t)word[1]);
}

/* The setting that "--max-message" seems to be meant for, if it is one that has no flag. */
static const setting *setting_without_flag(const char *word) {
    char name[64];
    snprintf(name, sizeof name, "%s", word + strspn(word, "-"));
    for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
    const setting *s = setting_find(text_from(name));
    return s && !s->flag ? s : NULL;
}

static int unknown_flag(const flag_reader *r, ferry_str name, problem *p) {
    char word[64] = "";
    memcpy(word, name.ptr, name.len < sizeof word ? name.len : sizeof word - 1);
    const setting *s = r->known == flags_of_server() ? setting_without_flag(word) : NULL;
    if (s)
        return problem_set(p, "unknown flag \"%s\"; set \"%s\" in the file of --config", word,
                           s->name);
    suggestion near = {.word = word};
    for (const flag *f = r->known; f->name; f++) suggestion_offer(&near, f->name);
    suggestion_offer(&near, "--help");
    problem_set(p, "unknown flag \"%.*s\"", TEXT_ARGS(name));
    return problem_suggest(p, near.best);
}

static int read_flag(flag_reader *r, const char *word, problem *p) {
    const char *equals = strchrnul(word, '=');
    ferry_str name = {word, (size_t)(equals - word)};
    const flag *f = r->known;
    while (f->name && !text_equal(name, text_from(f->name))) f++;
    if (!f->name) return unknown_flag(r, name, p);

    r->flag = f;
    if (*equals && !f->value && !f->setting) return problem_set(p, "%s takes no value", f->name);
    if (*equals)
        r->value = equals + 1;
    else if (!f->value)
        r->value = "true";
    else
        r->value = *r->words && !is_flag(*r->words) ? *r->words++ : "";
    if (!r->value[0])
        return problem_set(p, "%s needs a value: %s %s", f->name, f->name,
                           f->value ? f->value : "alone, or with =false");
    return 1;
}

int flags_next(flag_reader *r, problem *p) {
    if (*r->words && !r->past_flags && !strcmp(*r->words, "--")) {
        r->past_flags = true;
        r->words++;
    }
    if (!*r->words) return 0;
    const char *word = *r->words++;
    if (!r->past_flags && is_flag(word)) return read_flag(r, word, p);
    if (!r->takes_operands) return problem_set(p, "unexpected argument \"%.200s\"", word);
    r->flag = NULL;
    r->value = word;
    return 1;
}
