/* What a command is. A new one is a function and a row in cli.c. */
#pragma once

#include "master/config/flags.h"
#include "shared/ipc/message.h"

enum { EXIT_USAGE = 2 };

typedef struct command command;

typedef struct invocation {
    const command *command;
    char **argv;        /* the whole command line */
    char *const *words; /* its part after the command's name */
    problem problem;    /* printed when the command returns */
} invocation;

struct command {
    const char *name;
    const char *operands; /* for the help, or NULL */
    const char *summary;
    const flag *(*flags)(void);     /* NULL if it takes none */
    int (*run)(invocation *called); /* returns the exit status */
    message_type message;           /* what it sends to the master, if anything */
};

/* Ends with a command that has no name. */
extern const command commands[];

/* Reads the value of --timeout: milliseconds, or 0 for no limit. */
int command_parse_timeout(const char *text, uint64_t *timeout, problem *p);
