/* The control socket. A client sends one command, and gets one answer when the work is done. */
#include "master/control/control.h"

#include "master/accept/door.h"
#include "master/config/url.h"
#include "master/control/status.h"
#include "master/master.h"
#include "master/reload/request.h"
#include "shared/ipc/channel.h"
#include "shared/ipc/descriptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct client {
    list link; /* on the list of what it waits for */
    channel *channel;
} client;

static list unheard = LIST_INIT(unheard), awaiting_stop = LIST_INIT(awaiting_stop);
static list answered = LIST_INIT(answered);

static void client_free(client *c) {
    list_remove(&c->link);
    channel_free(c->channel);
    free(c);
}

/* An answer that the kernel cannot take yet is kept until the client has it and hangs up. */
static void client_answer(client *c, bool succeeded, const char *text) {
    ferry_out answer = {0};
    ferry_put_bool(&answer, succeeded);
    writer_put_string(&answer, text);
    channel_send(c->channel, MESSAGE_ANSWER, &answer, NULL, 0);
    writer_free(&answer);
    if (channel_flushed(c->channel)) {
        client_free(c);
    } else {
        list_remove(&c->link);
        list_append(&answered, &c->link);
    }
}

void control_answer(list *clients, bool succeeded, const char *text) {
    LIST_EACH(client, c, clients, link) client_answer(c, succeeded, text);
}

static void client_said(message *m, void *arg) {
    client *c = arg;
    list_remove(&c->link);
    if (!m) {
        client_free(c);
    } else if (m->type == MESSAGE_STATUS) {
        char *text = status_json();
        client_answer(c, true, text);
        free(text);
    } else if (m->type == MESSAGE_STOP) {
        list_append(&awaiting_stop, &c->link);
        master_stop(0);
    } else if (m->type >= MESSAGE_RELOAD && m->type <= MESSAGE_UPGRADE) {
        request_submit(m->type, ferry_get_bool(&m->body), &c->link);
    } else {
        client_answer(c, false, "the server does not know this command");
    }
    master_advance_soon();
}

static void client_new(int fd, list *waiting) {
    client *c = must_alloc(sizeof *c);
    c->channel = channel_new(master.loop, fd, client_said, c);
    list_append(waiting, &c->link);
}

/* This holds even if somebody has widened the socket's mode. */
static void control_admit(int fd) {
    struct ucred caller;
    socklen_t size = sizeof caller;
    if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &size) &&
        (!caller.uid || caller.uid == geteuid()))
        client_new(fd, &unheard);
    else
        close(fd);
}

static door entrance = {.admit = control_admit, .fd = -1};

/* The default folder may lie in /tmp, where somebody else could have made it first. */
static int default_folder_prepare(const char *path, problem *p) {
    char *folder = config_default_control();
    bool is_default = strcmp(folder, path) == 0;
    *strrchr(folder, '/') = 0;
    struct stat status;
    int result = 0;
    if (is_default && ((mkdir(folder, S_IRWXU) && errno != EEXIST) || lstat(folder, &status)))
        result = problem_errno(p, "cannot make %s for the control socket", folder);
    else if (is_default && (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()))
        result =
            problem_set(p, "%s is not this user's folder; choose a path with --control", folder);
    free(folder);
    return result;
}

int control_start(const char *path, problem *p) {
    struct sockaddr_storage address;
    socklen_t length;
    if (default_folder_prepare(path, p) || url_unix_address(path, &address, &length, p))
        return FERRY_EFAILED;
    char *name = must_format("the control socket %s (--control names another)", path);
    mode_t mask = umask(S_IXUSR | S_IRWXG | S_IRWXO);
    int failure = door_open(&entrance, &address, length, SOCK_SEQPACKET, name, p);
    umask(mask);
    free(name);
    return failure;
}

void control_stop(bool succeeded, const char *text) {
    door_remove(&entrance);
    control_answer(&awaiting_stop, succeeded, text);
}

void control_carry_clients(carrier *c, list *clients) {
    int fd;
    if (carrier_is_reading(c)) {
        while (carry_fd(c, &fd) >= 0) client_new(fd, clients);
        return;
    }
    LIST_EACH(client, each, clients, link) carry_fd(c, &(int){channel_socket(each->channel)});
    carry_fd(c, &(int){-1});
}

void control_carry(carrier *c) {
    door_carry(c, &entrance);
    control_carry_clients(c, &unheard);
}
