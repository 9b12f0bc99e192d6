/* Listening sockets. One lasts for as long as successive configurations name its address. */
#pragma once

#include "shared/base/list.h"
#include "shared/config/config.h"

#include <uv.h>

typedef struct listener {
    list link;
    unsigned references;
    uint32_t id; /* never reused, so a handshake that outlasts a reload still names it */
    bool paused;
    int fd;                          /* -1 once it is closed */
    int index;                       /* in the configuration that is being served, or -1 */
    struct sockaddr_storage address; /* as configured, so the port may be 0 */
    socklen_t address_length;
    uint64_t file_identity;
    uv_poll_t *poll;
} listener;

struct generation;

extern list listeners;
extern uint32_t listener_last_id;

/* Fills `into` with a listener for each in the configuration, binding those that are new. */
int listener_acquire_all(const config *c, listener **into, problem *p);

/* For a socket that is listening already, or with -1, one that has been closed. */
listener *listener_adopt(int fd, const struct sockaddr_storage *address, socklen_t length);

/* NULL if it no longer exists. */
listener *listener_with_id(uint32_t id);

void listener_release(listener *l); /* NULL is harmless */

/* Accepts for this generation from now on, or with NULL for none. */
void listener_serve(const struct generation *g);
void listener_close_unserved(void);

/* Leaves new connections in the kernel's backlog, or takes them again. */
void listener_pause(listener *l, bool paused);
void listener_pause_all(bool paused);

/* The configured URL with the port that the socket really has. The caller frees it. */
char *listener_url(int fd, const listener_config *configured);
