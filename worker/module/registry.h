/* Everything that modules register, by kind and name. */
#pragma once

#include "shared/base/map.h"
#include "shared/config/config.h"

struct ferry_module {
    const module_config *config;
    bool *setting_used;
    struct ferry_module *next;
};

/* A namespace, which the file that gives it meaning defines: {.noun = "method"}. */
typedef struct registry_kind {
    const char *noun;
    bool runnable; /* its entries are tasks */
    bool metered;  /* they are counted, as tasks always are */
    map names;
    struct registry_kind *next;
} registry_kind;

/* The first member of everything that is registered. */
typedef struct entry {
    char *name;
    char *label; /* method "add" of module demo */
    const registry_kind *kind;
    const ferry_module *module;
    struct meter *meter;
    uint32_t id; /* from 1, and the same in all workers of a generation */
} entry;

/* Registration is possible between these two. Opening forgets all names, and frees nothing. */
void registry_open(void);
void registry_close(void);
void registry_free(void);

/* Returns `size` zeroed bytes that start with an entry, or NULL after recording the failure. An
 * entry with no name is only a label for its code. */
void *registry_add(ferry_module *m, registry_kind *kind, const char *name, size_t size);

/* Zeroed memory that lasts as long as the entries. */
void *registry_alloc(size_t size);
const char *registry_copy_text(const char *text);

/* Copies a struct that a module built against an older or a newer header. */
int registry_copy_struct(ferry_module *m, void *ours, size_t our_size, const void *theirs,
                         size_t their_size);

/* Records the first failure, led by the module's name, and returns its code. */
__attribute__((format(printf, 3, 4))) int registry_fail(const ferry_module *m, int code,
                                                        const char *format, ...);

/* The first failure's code, or 0, and its explanation. */
int registry_error(void);
problem *registry_problem(void);

static inline void *registry_find(const registry_kind *kind, ferry_str name) {
    return map_get(&kind->names, name);
}

/* The registered name nearest to a mistyped one, or NULL. */
const char *registry_nearest(const registry_kind *kind, const char *name);

/* Ids run from 1 to the count. NULL for any other. */
uint32_t registry_count(void);
uint32_t registry_first(void); /* since it was last opened: the harness keeps older entries alive */
entry *registry_entry(uint32_t id);

/* Works for any id, and in a signal handler. */
const char *registry_label(uint32_t id);
