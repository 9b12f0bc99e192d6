/* systemd's notification protocol: one datagram for each change of state. */
#include "master/service/notify.h"

#include "master/master.h"
#include "shared/base/clock.h"
#include "shared/base/must.h"
#include "shared/log/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

enum { RETRY_MS = 100 };

static int notify_socket = -1; /* made early, so that a shortage of descriptors loses no news */
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_length;
static char *newest; /* it supersedes one that is still unsent */
static uv_timer_t retry_timer;

void notify_start(void) {
    const char *name = getenv(NOTIFY_VARIABLE);
    if (!name) return;
    size_t length = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || length > sizeof address.sun_path) {
        log_warn("$" NOTIFY_VARIABLE " is not a Unix socket's address: \"%s\"", name);
        return;
    }
    memcpy(address.sun_path, name, length);
    if (name[0] == '@') address.sun_path[0] = 0;
    address_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    notify_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (notify_socket < 0) log_warn("cannot notify systemd: %s", strerror(errno));
}

static void notify_flush(uv_timer_t *timer) {
    master_timer_stop(&retry_timer);
    if (notify_socket < 0 || sendto(notify_socket, newest, strlen(newest), 0,
                                    (struct sockaddr *)&address, address_length) >= 0)
        return;
    if (errno == EAGAIN)
        master_timer_start(&retry_timer, notify_flush, RETRY_MS);
    else
        log_limited(FERRY_WARN, "cannot notify systemd: %s", strerror(errno));
}

static void notify_send(char *message) {
    free(newest);
    newest = message;
    notify_flush(NULL);
}

/* A status can quote a module or a file, whose second line must not pass for a command. */
void notify_ready(const char *status) {
    notify_send(must_format("READY=1\nSTATUS=%.*s", (int)strcspn(status, "\r\n"), status));
}

void notify_reloading(void) {
    notify_send(must_format("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_ns() / 1000));
}

void notify_stopping(void) {
    notify_send(must_format("STOPPING=1"));
}
