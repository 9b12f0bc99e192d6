/* The table of settings. It drives the YAML keys, the flags, the help, packing and the reference
 * page, so a new setting is one field in config.h and one row in table.c. */
#pragma once

#include "shared/config/config.h"

typedef enum setting_type {
    /* The field is a `uint64_t`. */
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_DURATION,
    SETTING_BOOL,
    SETTING_ENUM,

    /* The field is a `char *`, which may be NULL. */
    SETTING_PATH,
    SETTING_URL,  /* of a plain HTTP listener */
    SETTING_USER, /* NAME or NAME:GROUP */
} setting_type;

typedef struct setting {
    const char *name;
    size_t offset; /* in a config */
    setting_type type;
    bool per_listener;  /* it is in `limits`, and a listener may override it */
    bool needs_restart; /* a reload cannot change it */
    uint64_t least, most;
    const char *zero;           /* what 0 means, if it is allowed though `least` is higher */
    const char *const *choices; /* an enum's names in the order of their values, then NULL */
    const char *initial;        /* the default, as a user would write it */
    const char *automatic;      /* describes a default that is worked out; a count's is "auto" */
    const char *flag;
    const char *section; /* the heading of the reference that this row starts */
    const char *description;
} setting;

enum { SETTINGS_MOST = 128 };

extern const setting settings[];
extern const size_t setting_count;

/* NULL if nothing has that name. */
const setting *setting_find(ferry_str name);

static inline bool setting_is_string(const setting *s) {
    return s->type >= SETTING_PATH;
}

static inline uint64_t *setting_number(const setting *s, const config *c) {
    return (uint64_t *)((char *)c + s->offset);
}

static inline char **setting_string(const setting *s, const config *c) {
    return (char **)((char *)c + s->offset);
}

/* Only for a setting that is `per_listener`. */
static inline uint64_t *setting_limit(const setting *s, const limits *l) {
    return (uint64_t *)((char *)l + (s->offset - offsetof(config, limits)));
}

/* A listener's settings that hold any number of texts. The last has no name. */
typedef struct tls_list {
    const char *name;
    size_t offset; /* in a tls_config */
    bool paths;
} tls_list;

extern const tls_list tls_lists[];

/* NULL if nothing has that name. */
const tls_list *tls_list_find(ferry_str name);

static inline text_list *tls_list_of(const tls_config *t, const tls_list *which) {
    return (text_list *)((char *)t + which->offset);
}

/* Reads a value of any type but the strings. The problem does not name the setting. */
int setting_parse(const setting *s, const char *text, uint64_t *value, problem *p);

/* Whether a value is within the setting's bounds. */
bool setting_allows(const setting *s, uint64_t value);

typedef struct setting_text {
    char text[128];
} setting_text;

/* A value as a user would write it: "64KiB", "30s", "round-robin". */
setting_text setting_format(const setting *s, uint64_t value);

/* The allowed values: "1 to 256", "reject or wait". */
setting_text setting_range(const setting *s);
