/* Reads a command's words against the flags that it takes. */
#pragma once

#include "shared/config/setting.h"

typedef struct flag {
    const char *name;
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *description;
    const setting *setting; /* the one that it sets, or NULL */
} flag;

/* Set `words` and `known`, then call flags_next until it returns 0 or less. */
typedef struct flag_reader {
    char *const *words; /* ends with NULL */
    const flag *known;  /* ends with a flag that has no name */
    bool takes_operands;
    const flag *flag;  /* what was read; NULL for an operand */
    const char *value; /* "true" for a flag that was given none */
    bool past_flags;   /* "--" has been read */
} flag_reader;

/* Returns 1 if it read a flag or an operand, 0 at the end, and FERRY_EFAILED for a misuse. */
int flags_next(flag_reader *r, problem *p);

/* The flags of `run` and `check`: these three, then those in the table of settings. */
enum { FLAG_CONFIG, FLAG_MODULE, FLAG_LISTEN };
const flag *flags_of_server(void);
