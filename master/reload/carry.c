/* Takes the master's state across its own exec. */
#include "master/reload/carry.h"

#include "master/admin/admin.h"
#include "master/admin/ledger.h"
#include "master/broker/broker.h"
#include "master/control/control.h"
#include "master/log/relay.h"
#include "master/master.h"
#include "master/reload/reload.h"
#include "master/service/activation.h"
#include "master/supervise/child.h"
#include "master/tls/pool.h"

#include <fcntl.h>
#include <stdlib.h>

uint64_t carry_number(carrier *c, uint64_t value) {
    if (c->in) return ferry_get_u64(c->in);
    ferry_put_uint(&c->out, value);
    return value;
}

int carry_fd(carrier *c, int *fd) {
    *fd = (int)carry_number(c, c->in ? 0 : (uint64_t)(*fd + 1L)) - 1;
    if (c->in) {
        fd_set_inherited(*fd, false);
    } else {
        c->fds.fd = must_resize(c->fds.fd, (c->fds.count + 1) * sizeof(int));
        c->fds.fd[c->fds.count++] = *fd;
    }
    return *fd;
}

void carry_string(carrier *c, char **text) {
    if (!carry_more(c, *text)) return;
    if (!c->in) {
        writer_put_string(&c->out, *text);
        return;
    }
    free(*text);
    *text = reader_copy_string(c->in);
}

void carry_buffer(carrier *c, buffer *bytes) {
    if (!c->in) {
        ferry_put_bin(&c->out, buffer_bytes(bytes));
        return;
    }
    ferry_str read = ferry_get_str(c->in);
    MUST(buffer_append(bytes, read.ptr, read.len) == 0);
}

static void carry_fd_list(carrier *c, fd_list *fds) {
    CARRY(c, fds->count);
    if (c->in) fds->fd = must_alloc(fds->count * sizeof(int));
    for (size_t i = 0; i < fds->count; i++) carry_fd(c, &fds->fd[i]);
}

/* A snapshot that is carried twice is one again afterwards: its executable's number names it. */
void carry_snapshot(carrier *c, snapshot **at) {
    MUST(c->in || *at);
    int executable = c->in ? -1 : (*at)->executable;
    carry_fd(c, &executable);
    snapshot read = {.references = 1, .executable = executable}, *s = c->in ? &read : *at;
    carry_fd_list(c, &s->modules);
    carry_string(c, &s->library_path);
    carry_buffer(c, &s->credentials);
    carry_buffer(c, &s->identity);
    if (!c->in) {
        config_pack(s->config, &c->out);
        return;
    }
    MUST((s->config = config_unpack(c->in, &(problem){0})));
    *at = memcpy(must_alloc(sizeof read), &read, sizeof read);
    LIST_EACH(generation, g, &generations, link) {
        if (g->snapshot->executable != executable) continue;
        (*at)->executable = -1;
        (*at)->modules.count = 0;
        snapshot_release(*at);
        *at = snapshot_hold(g->snapshot);
        return;
    }
}

/* An open listener is known by its socket. A closed one only has to be there. */
static void carry_listener(carrier *c, listener **at, const listener_config *configured) {
    int fd = c->in ? -1 : (*at)->fd;
    carry_fd(c, &fd);
    uint32_t id = (uint32_t)carry_number(c, c->in ? 0 : (*at)->id);
    if (!c->in) return;
    LIST_EACH(listener, l, &listeners, link) {
        if (fd >= 0 && l->fd == fd) *at = l;
    }
    if (!*at) *at = listener_adopt(fd, &configured->address, configured->address_length);
    (*at)->id = id;
    (*at)->references++;
}

static void carry_child(carrier *c, child *worker) {
    int socket = worker->control ? channel_socket(worker->control) : -1;
    if (carry_fd(c, &socket) >= 0 && c->in) child_attach(worker, socket);
    carry_fd(c, &worker->inbox[0]);
    carry_fd(c, &worker->inbox[1]);
    CARRY(c, worker->state);
    CARRY(c, worker->pid);
    CARRY(c, worker->dispatched);
    CARRY(c, worker->started_at);
    CARRY(c, worker->deadline);
    CARRY(c, worker->restarts);
    CARRY(c, worker->crashes_in_a_row);
    CARRY(c, worker->proven);
    CARRY(c, worker->renewed);
    CARRY(c, worker->questions);
    CARRY(c, worker->party.id);
    CARRY(c, worker->party.reads_bus);
    CARRY(c, worker->party.head);
    CARRY(c, worker->party.taken);
    carry_string(c, &worker->last_crash);
    carry_string(c, &worker->fate);
}

static void carry_generation(carrier *c, generation *g) {
    snapshot *s = g ? g->snapshot : NULL;
    int segment_fd = g ? g->segment_fd : -1;
    generation_kind kind = (generation_kind)carry_number(c, g ? g->kind : 0);
    carry_snapshot(c, &s);
    carry_fd(c, &segment_fd);
    if (!g) {
        MUST((g = generation_attach(kind, s, 0, segment_fd, &(problem){0})));
        snapshot_release(s);
    }
    CARRY(c, g->number);
    CARRY(c, g->ends_at);
    CARRY(c, g->wanted);
    CARRY(c, g->served);
    CARRY(c, g->force);
    if (carry_more(c, g == generation_current)) generation_current = g;
    carry_fd_list(c, &g->bells);
    carry_buffer(c, &g->introduction);
    for (size_t i = 0; g->listeners && i < g->config->listener_count; i++)
        carry_listener(c, &g->listeners[i], &g->config->listeners[i]);
    CHILD_EACH(worker, g) carry_child(c, worker);
}

void carry_master(carrier *c) {
    carry_string(c, &master.executable);
    CARRY(c, master.started_at);
    for (size_t i = 0; i < COUNTER_ROOM; i++) CARRY(c, master.counters.value[i]);
    activation_carry(c);
    for (list *at = generations.next; carry_more(c, at != &generations); at = at->next)
        carry_generation(c, c->in ? NULL : CONTAINER_OF(at, generation, link));
    relay_carry(c);
    broker_carry(c);
    CARRY(c, listener_last_id);
    pool_carry(c);
    control_carry(c);
    admin_carry(c);
    ledger_carry(c);
    reload_carry(c);
}
