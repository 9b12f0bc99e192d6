/* What a worker is told first. The descriptors that it names are inherited under those numbers. */
#pragma once

#include "shared/config/config.h"
#include "shared/ipc/descriptor.h"

/* A worker's command line is `ferry worker ROLE`, with this variable naming its control socket. */
#define LAUNCH_SOCKET_VARIABLE "FERRY_WORKER_SOCKET"

/* The library path that the master itself had, if it gave the worker a longer one. */
#define LAUNCH_PATH_VARIABLE "FERRY_OUTER_LIBRARY_PATH"

/* Asks a worker to log where it is. The default action is to ignore it. */
#define LAUNCH_STALL_SIGNAL SIGURG

typedef enum launch_role {
    LAUNCH_IO,
    LAUNCH_TASK,
    LAUNCH_TRIAL, /* an I/O worker with no connections, where a crashing `restore` harms nobody */
    LAUNCH_CHECK, /* registers the modules, and exits */
    LAUNCH_TLS,   /* loads no module */
} launch_role;

/* Exit statuses of a worker. */
enum { LAUNCH_EXIT_FAILED = 1, LAUNCH_EXIT_ABANDONED = 3 };

typedef struct launch {
    launch_role role;
    uint32_t generation, seat;
    uint32_t id;     /* names it on the bus */
    bool in_service; /* its generation has clients already, so a failure to start fails no deploy */
    config *config;
    fd_list modules;          /* the snapshots, in the configuration's order */
    fd_list bells;            /* an eventfd for each seat */
    int segment;              /* -1 for LAUNCH_CHECK */
    int commons, master_bell; /* -1 for LAUNCH_CHECK and LAUNCH_TLS */
    int inbox;                /* -1 unless LAUNCH_IO or LAUNCH_TLS */
    int log;                  /* -1 for stderr */
} launch;

const char *launch_role_name(launch_role role);
int launch_pack(const launch *l, ferry_out *out);
int launch_unpack(launch *l, ferry_in *in, problem *p);

/* Sets or clears close-on-exec on every descriptor that it names. Safe between fork and exec. */
void launch_set_inherited(const launch *l, bool inherited);
