/* One worker, as the master sees it: started, heard, told to finish, and buried. */
#include "master/supervise/child.h"

#include "master/accept/accept.h"
#include "master/admin/ledger.h"
#include "master/broker/broker.h"
#include "master/master.h"
#include "master/reload/reload.h"
#include "master/reload/survey.h"
#include "master/reload/transfer.h"
#include "master/reload/upgrade.h"
#include "master/supervise/spawn.h"
#include "master/tls/pool.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/ipc/arrival.h"
#include "shared/log/log.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { FIRST_BACKOFF_MS = 25, LONGEST_BACKOFF_MS = 5000, BLAMELESS_BACKOFF_MS = 50 };
enum { STABLE_AFTER_MS = 1000, KILL_GRACE_MS = 1000 };

const char *child_name(const child *c) {
    static char text[64];
    snprintf(text, sizeof text, "%s worker %d", launch_role_name(c->role), c->pid);
    return text;
}

const char *child_whereabouts(const child *c) {
    static char text[256];
    ferry_str label = generation_label(c->generation, c->seat->activity);
    snprintf(text, sizeof text, "%s%.*s", label.len ? " in " : "", TEXT_ARGS(label));
    return text;
}

uint32_t child_unread(const child *c) {
    uint64_t arrivals = c->seat->arrivals;
    return arrivals < c->dispatched ? (uint32_t)MIN(c->dispatched - arrivals, UINT32_MAX) : 0;
}

uint64_t child_load(const child *c) {
    return (uint64_t)child_unread(c) + c->incoming + c->seat->connections;
}

bool child_has_clients(const child *c) {
    return child_unread(c) || c->incoming || c->seat->clients;
}

bool child_has_connections(const child *c) {
    return c->role == LAUNCH_IO || c->role == LAUNCH_TLS;
}

uint32_t child_room(const child *c) {
    if (!child_has_connections(c) || c->state != CHILD_READY || c->stalled) return 0;
    uint64_t load = child_load(c), capacity = c->seat->capacity;
    return capacity > load ? (uint32_t)(capacity - load) : 0;
}

int child_send(child *c, message_type type, ferry_out *body, const int *fds, unsigned count) {
    int result = c->control ? channel_send(c->control, type, body, fds, count) : FERRY_ECLOSED;
    if (body) writer_free(body);
    return result;
}

/* Takes over the text. The first reason is the cause, and later ones only follow from it. */
static void child_note_fate(child *c, char *fate) {
    if (c->fate)
        free(fate);
    else
        c->fate = fate;
}

void child_kill(child *c, const char *why) {
    if (!c->pid) return;
    child_note_fate(c, must_format("%s%s", why, child_whereabouts(c)));
    kill(c->pid, SIGKILL);
}

/* Whether it can simply be killed. A task worker that replaces another cannot: tasks may be queued.
 */
static bool child_owes_nothing(const child *c) {
    return c->state == CHILD_STARTING && (c->role != LAUNCH_TASK || !c->proven);
}

void child_finish(child *c, uint64_t deadline) {
    if (!c->pid) c->state = CHILD_ABSENT;
    if (child_owes_nothing(c)) {
        c->state = c->fate ? CHILD_STOPPING : CHILD_DISMISSED; /* a failure is still reported */
        child_kill(c, "was stopped while it started");
        return;
    }
    if (c->state == CHILD_ABSENT || c->state == CHILD_DISMISSED ||
        (c->state == CHILD_STOPPING && c->deadline <= deadline + KILL_GRACE_MS))
        return;
    bool drained = c->state == CHILD_RETIRING && !master.stopping;
    c->state = CHILD_STOPPING;
    c->deadline = deadline + KILL_GRACE_MS;
    ferry_out body = {0};
    ferry_put_uint(&body, deadline);
    ferry_put_bool(&body, c->renewed);
    ferry_put_bool(&body, drained);
    child_send(c, MESSAGE_FINISH, &body, NULL, 0);
}

/* Workers name module code to each other by id, so all must have registered the same things. */
static void child_ready(child *c, ferry_str introduction) {
    buffer *first = &c->generation->introduction;
    if (!buffer_length(first)) MUST(buffer_append(first, introduction.ptr, introduction.len) == 0);
    if (!text_equal(buffer_bytes(first), introduction)) {
        child_kill(c, "registered other things than the rest of its generation");
    } else if (c->state == CHILD_STARTING) {
        c->state = CHILD_READY;
        c->proven = true;
        c->started_at = clock_ms();
    }
}

static void child_said(message *m, void *arg) {
    child *c = arg;
    if (!m) return; /* only waitpid says that it is dead */
    switch (m->type) {
    case MESSAGE_READY:
        if (!m->body.error)
            child_ready(c, reader_rest(&m->body));
        else
            child_kill(c, "could not be heard for lack of descriptors");
        break;
    case MESSAGE_FAILED: {
        ferry_str reason = ferry_get_str(&m->body);
        child_note_fate(c, must_format("could not start: %.*s", (int)reason.len, reason.ptr));
        break;
    }
    case MESSAGE_PARCELS:
        c->has_parcels = true;
        accept_advance();
        return;
    case MESSAGE_SECURE:
        pool_secure(c, m);
        return;
    case MESSAGE_OFFER:
        transfer_offered(c, m);
        return;
    case MESSAGE_RESTORED:
        transfer_restored(c, &m->body);
        return;
    default:
        survey_heard(c, m);
        break;
    }
    master_advance_soon();
}

void child_attach(child *c, int socket) {
    c->control = channel_new(master.loop, socket, child_said, c);
}

static void seat_wipe(child *c) {
    memset((void *)c->seat, 0, offsetof(seat, counters));
    c->seat->dispatched = c->dispatched;
}

/* After waitpid, nothing of the dead worker's can change any more. */
static void seat_vacate(child *c) {
    generation *g = c->generation;
    uint32_t lost = 0;
    for (uint32_t i = 0; i < g->segment.seat_count && c->role == LAUNCH_TASK; i++)
        lost += task_ring_sweep(segment_ring(&g->segment, i), c->index);
    master_count(tasks_lost, lost);
    master_count(connections_lost, child_has_connections(c) ? c->seat->connections : 0);

    transfer_orphan(c);
    broker_child_gone(c);
    ledger_settle(c);

    c->has_parcels = c->role == LAUNCH_TLS && c->inbox[0] >= 0; /* it may not have lived to say */
    c->dispatched = arrival_count_waiting(c->inbox[1]);
    seat_wipe(c);
    c->watch = (child_watch){0};
    c->stalled = c->silent = c->awaited = false;
    c->pid = 0;
    generation_ring_all(g);
}

/* A worker that was killed from outside, or by one bad task, is likely to work at once. */
static void child_back_off(child *c, bool blameless) {
    uint64_t now = clock_ms();
    if (c->state != CHILD_STARTING && now - c->started_at >= STABLE_AFTER_MS)
        c->crashes_in_a_row = 0;
    uint32_t crashes = c->crashes_in_a_row++;
    uint64_t delay = crashes ? (uint64_t)FIRST_BACKOFF_MS << MIN(crashes - 1, 16) : 0;
    c->deadline = now + MIN(delay, blameless ? BLAMELESS_BACKOFF_MS : LONGEST_BACKOFF_MS);
    c->state = CHILD_BACKOFF;
    c->restarts++;
}

static void child_crashed(child *c, const char *how, bool blameless) {
    char *report = must_format("%s %s", child_name(c), how);
    bool wanted = c->state == CHILD_STARTING || c->state == CHILD_READY;
    if (c->state >= CHILD_STOPPING) master_note_abandoned();
    free(c->last_crash);
    c->last_crash = must_copy(how, strlen(how));
    seat_vacate(c);
    if (wanted && c->role != LAUNCH_TRIAL)
        child_back_off(c, blameless);
    else
        c->state = CHILD_ABSENT;
    bool fails_reload = reload_child_crashed(c, report);
    if (!fails_reload) log_error("%s", report);
    bool never_served = c->role == LAUNCH_TRIAL || (fails_reload && !c->proven);
    if (!never_served) master_count(worker_crashes, 1);
    transfer_child_gone(c, blameless ? NULL : report);
    free(report);
}

/* One that was dismissed may have become ready, and taken work, just before the signal. */
static bool child_ended_as_told(const child *c, int code) {
    if (c->state == CHILD_DISMISSED) return !c->seat->connections && !c->seat->task_deadline;
    return c->state == CHILD_STOPPING && (code == 0 || code == LAUNCH_EXIT_ABANDONED);
}

static void child_ended(child *c, int status) {
    c->dead = true;
    channel_drain(c->control);
    c->dead = false;
    channel_free(c->control);
    c->control = NULL;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (child_ended_as_told(c, code)) {
        if (code == LAUNCH_EXIT_ABANDONED) master_note_abandoned();
        seat_vacate(c);
        c->state = CHILD_ABSENT;
        transfer_child_gone(c, NULL);
    } else {
        bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && !c->fate;
        child_note_fate(c, must_format("%s%s", spawn_describe_end(status), child_whereabouts(c)));
        child_crashed(c, c->fate, c->state != CHILD_STARTING && (killed || c->seat->task_deadline));
    }
    c->renewed = false;
    free(c->fate);
    c->fate = NULL;
}

static child *child_find(pid_t pid) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->pid == pid) return c;
        }
    }
    return NULL;
}

/* As PID 1, the master also reaps strangers. */
void child_reap_all(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        child *c = child_find(pid);
        if (c)
            child_ended(c, status);
        else
            upgrade_reaped(pid, status);
    }
}

bool child_may_start(const child *c) {
    return c->state == CHILD_BACKOFF ? clock_ms() >= c->deadline : c->state == CHILD_ABSENT;
}

void child_start(child *c) {
    generation *g = c->generation;
    problem p = {0};
    c->state = CHILD_STARTING;
    c->started_at = clock_ms();
    c->deadline = c->started_at + g->config->start_timeout;
    seat_wipe(c); /* other workers can write to a seat while it is empty */
    if (child_has_connections(c) && c->inbox[0] < 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, c->inbox))
        problem_errno(&p, "cannot make its inbox");

    launch orders = {.role = c->role,
                     .generation = g->number,
                     .seat = c->index,
                     .in_service = g->served,
                     .bells = g->bells,
                     .segment = g->segment_fd,
                     .commons = -1,
                     .master_bell = -1,
                     .inbox = c->inbox[1]};
    if (c->role != LAUNCH_TLS) broker_enrol(c, &orders);
    pid_t pid = p.text[0] ? -1 : spawn_worker(g->snapshot, orders, &c->control, child_said, c, &p);
    if (pid > 0) {
        c->pid = pid;
        return;
    }
    char *how = must_format("could not start: %s", p.text);
    child_crashed(c, how, false);
    free(how);
}
