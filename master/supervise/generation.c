/* Makes and frees generations, and reads what their workers have declared and counted. */
#include "master/supervise/generation.h"

#include "master/master.h"

#include <stdlib.h>
#include <unistd.h>

list generations = LIST_INIT(generations);
generation *generation_current;

static segment generation_plan(generation_kind kind, const config *c) {
    return kind == GENERATION_TLS ? segment_plan_tls(c) : segment_plan(c);
}

static launch_role seat_role(generation *g, uint32_t index) {
    if (g->kind == GENERATION_TLS) return LAUNCH_TLS;
    if (index < g->segment.task_seats) return LAUNCH_TASK;
    return &g->children[index] == generation_trial(g) ? LAUNCH_TRIAL : LAUNCH_IO;
}

generation *generation_attach(generation_kind kind, snapshot *s, uint32_t number, int segment_fd,
                              problem *p) {
    segment shared;
    if (segment_fd < 0 || segment_map(&shared, generation_plan(kind, s->config), segment_fd)) {
        problem_errno(p, "cannot make the workers' shared memory");
        fd_close(&segment_fd);
        return NULL;
    }
    generation *g = must_alloc(sizeof *g + shared.seat_count * sizeof(child));
    *g = (generation){.kind = kind,
                      .number = number,
                      .snapshot = snapshot_hold(s),
                      .config = s->config,
                      .segment = shared,
                      .segment_fd = segment_fd,
                      .wanted = true};
    if (kind == GENERATION_CODE)
        g->listeners = must_alloc(s->config->listener_count * sizeof(listener *));
    for (uint32_t i = 0; i < shared.seat_count; i++)
        g->children[i] = (child){.generation = g,
                                 .seat = segment_seat(&shared, i),
                                 .index = i,
                                 .role = seat_role(g, i),
                                 .inbox = {-1, -1}};
    list_append(&generations, &g->link);
    return g;
}

static int generation_equip(generation *g, problem *p) {
    g->bells.fd = must_alloc(g->segment.seat_count * sizeof(int));
    for (; g->bells.count < g->segment.seat_count; g->bells.count++)
        if ((g->bells.fd[g->bells.count] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
            return problem_errno(p, "cannot make an eventfd for each worker");
    return g->listeners ? listener_acquire_all(g->config, g->listeners, p) : 0;
}

generation *generation_new(generation_kind kind, snapshot *s, uint32_t number, problem *p) {
    int segment_fd = segment_create(generation_plan(kind, s->config));
    generation *g = generation_attach(kind, s, number, segment_fd, p);
    if (!g || !generation_equip(g, p)) return g;
    generation_free(g);
    return NULL;
}

void generation_free(generation *g) {
    CHILD_EACH(c, g) {
        for (counter which = 0; which < COUNTER_COUNT; which++)
            counters_add(&master.counters, which, c->seat->counters.value[which]);
        fd_close(&c->inbox[0]);
        fd_close(&c->inbox[1]);
        free(c->last_crash);
        free(c->fate);
    }
    for (size_t i = 0; g->listeners && i < g->config->listener_count; i++)
        listener_release(g->listeners[i]);
    LIST_EACH(generation, other, &generations, link) {
        if (other->tls == g) other->tls = NULL;
    }
    if (generation_current == g) generation_current = NULL;
    list_remove(&g->link);
    free(g->listeners);
    free(g->series);
    buffer_free(&g->introduction);
    fd_list_close(&g->bells);
    fd_close(&g->segment_fd);
    segment_unmap(&g->segment);
    snapshot_release(g->snapshot);
    free(g);
}

void generation_ring_all(const generation *g) {
    for (size_t i = 0; i < g->bells.count; i++)
        if (g->children[i].pid) eventfd_write(g->bells.fd[i], 1);
}

ferry_str generation_label(const generation *g, uint32_t id) {
    ferry_in in = reader_over(buffer_bytes(&g->introduction));
    ferry_str label = FERRY_STR("");
    if (id > ferry_get_array(&in)) return label;
    while (id--) label = ferry_get_str(&in);
    return label;
}

ferry_str generation_catalog(const generation *g) {
    ferry_in in = reader_over(buffer_bytes(&g->introduction));
    ferry_get_packed(&in);
    return ferry_get_packed(&in);
}

uint64_t generation_total(counter which) {
    uint64_t total = master.counters.value[which];
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) total += c->seat->counters.value[which];
    }
    return total;
}
