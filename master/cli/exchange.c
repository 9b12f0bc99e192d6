/* Connects to the control socket, makes sure who listens there, and talks to it. */
#include "master/cli/exchange.h"

#include "master/cli/dial.h"
#include "master/config/load.h"
#include "shared/base/clock.h"
#include "shared/codec/writer.h"
#include "shared/ipc/channel.h"
#include "shared/net/url.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct exchange {
    const question *question;
    const char *path;
    uint64_t deadline;
    bool awaits_close; /* the master's end of the socket, rather than its answer, ends the wait */
    channel *channel;
    uv_timer_t timer;
    answer answer; /* its text is NULL until it arrives */
    problem *problem;
} exchange;

/* Whether only root can have made the socket's folder, as systemd does in /run for a service, and
 * only its owner can have put anything there. Nobody else's link may lead to it either. */
static bool folder_is_granted(const char *path) {
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *folder = must_format("%s/%s", here ? here : "", path);
    bool granted = here || path[0] == '/';
    for (unsigned height = 0; granted && strrchr(folder, '/') != folder; height++) {
        *strrchr(folder, '/') = 0;
        struct stat entry, target;
        granted =
            !lstat(folder, &entry) && !stat(folder, &target) && (!height || !entry.st_uid) &&
            (!(target.st_mode & (S_IWGRP | S_IWOTH)) || (height > 1 && (target.st_mode & S_ISVTX)));
    }
    free(folder);
    free(here);
    return granted;
}

/* Anyone can create the default path under /tmp first, and pose as the server. */
static int check_peer(int socket, const char *path, pid_t *master, problem *p) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return problem_errno(p, "cannot tell who listens on %s", path);
    *master = peer.pid;
    if (peer.uid == 0 || peer.uid == geteuid() || (geteuid() == 0 && folder_is_granted(path)))
        return 0;
    return problem_set(p, "the server on %s belongs to user %u; run the command as that user", path,
                       peer.uid);
}

static int exchange_connect(const exchange *x, pid_t *master) {
    struct sockaddr_storage address;
    socklen_t length;
    if (url_unix_address(x->path, &address, &length, x->problem)) return -1;
    int socket = dial(&address, length, SOCK_SEQPACKET, x->question->timeout);
    if (socket >= 0 && !check_peer(socket, x->path, master, x->problem)) return socket;

    if (socket >= 0)
        close(socket);
    else if (errno == ENOENT || errno == ECONNREFUSED)
        problem_set(x->problem, "no server is running on %s; --control names another socket",
                    x->path);
    else if (errno == EPROTOTYPE)
        problem_set(x->problem, "%s is not a control socket", x->path);
    else
        problem_errno(x->problem, "cannot connect to %s", x->path);
    return -1;
}

static void exchange_end(exchange *x) {
    if (!x->channel) return;
    channel_free(x->channel);
    x->channel = NULL;
    uv_close((uv_handle_t *)&x->timer, NULL);
}

static void exchange_received(message *received, void *arg) {
    exchange *x = arg;
    if (received && received->type == MESSAGE_ANSWER && !x->answer.text) {
        x->answer.succeeded = ferry_get_bool(&received->body);
        x->answer.text = reader_copy_string(&received->body);
        if (ferry_in_error(&received->body))
            problem_set(x->problem, "the answer from %s is malformed", x->path);
    }
    if (!received && !x->answer.text)
        problem_set(x->problem, "the server on %s went away without answering; see its log",
                    x->path);
    if (!received || (x->answer.text && !(x->awaits_close && x->answer.succeeded))) exchange_end(x);
}

static void exchange_give_up(exchange *x) {
    problem_set(x->problem, "the server on %s took too long; it may still carry out the command",
                x->path);
}

static void exchange_timed_out(uv_timer_t *timer) {
    exchange_give_up(timer->data);
    exchange_end(timer->data);
}

/* Takes over the socket. */
static void exchange_talk(exchange *x, int socket) {
    const question *q = x->question;
    uv_loop_t loop;
    int code = uv_loop_init(&loop);
    if (code) {
        problem_set(x->problem, "cannot start an event loop: %s", uv_strerror(code));
        close(socket);
        return;
    }
    x->channel = channel_new(&loop, socket, exchange_received, x);
    uv_timer_init(&loop, &x->timer);
    x->timer.data = x;
    if (q->timeout) uv_timer_start(&x->timer, exchange_timed_out, q->timeout, 0);

    ferry_out body = {0};
    if (q->type != MESSAGE_STATUS && q->type != MESSAGE_STOP) ferry_put_bool(&body, q->force);
    if (channel_send(x->channel, q->type, &body, NULL, 0)) {
        problem_set(x->problem, "cannot send to %s", x->path);
        exchange_end(x);
    }
    writer_free(&body);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

/* A pidfd is readable once its process is a zombie, and taking it before the question leaves the
 * pid no time to be reused. A master in another pid namespace has no pid here. */
static void exchange_run(exchange *x) {
    pid_t master = 0;
    int socket = exchange_connect(x, &master);
    if (socket < 0) return;
    bool stopping = x->question->type == MESSAGE_STOP;
    int process = stopping ? (int)syscall(SYS_pidfd_open, master, 0) : -1;
    x->awaits_close = stopping && process < 0;
    exchange_talk(x, socket);
    if (process < 0) return;
    if (x->answer.succeeded && !dial_wait(process, POLLIN, x->deadline)) exchange_give_up(x);
    close(process);
}

answer exchange_ask(const question *q, problem *p) {
    char *path = q->control ? must_format("%s", q->control)
                 : q->file  ? config_load_control(q->file, p)
                            : config_default_control();
    exchange x = {.question = q,
                  .path = path,
                  .deadline = q->timeout ? clock_ms() + q->timeout : 0,
                  .problem = p};
    if (path) exchange_run(&x);
    free(path);
    if (!p->text[0]) return x.answer;
    free(x.answer.text);
    return (answer){0};
}
