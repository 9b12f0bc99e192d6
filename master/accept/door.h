/* A listening socket whose clients the master serves itself. */
#pragma once

#include "master/reload/carry.h"

#include <uv.h>

typedef struct door {
    void (*admit)(int client); /* takes over the socket */
    int fd;                    /* -1 until it is open */
    char *path;                /* NULL unless it is a Unix socket */
    uint64_t file_identity;
    uv_poll_t poll;
    uv_timer_t shortage;
} door;

/* Binds, and accepts from now on. `name` is for the problem. */
int door_open(door *d, const struct sockaddr_storage *address, socklen_t length, int type,
              const char *name, problem *p);

/* Removes its path, as the master exits. */
void door_remove(const door *d);

/* Takes it across an upgrade, and returns whether it is open. */
bool door_carry(carrier *c, door *d);
