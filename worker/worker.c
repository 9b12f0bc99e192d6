/* A worker's life: it starts as the master says, serves, and finishes. */
#include "worker/worker.h"

#include "shared/codec/writer.h"
#include "shared/ipc/launch.h"
#include "shared/log/log.h"
#include "shared/log/sink.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/connection/endpoint.h"
#include "worker/connection/inbox.h"
#include "worker/connection/socket.h"
#include "worker/loop/loop.h"
#include "worker/loop/turn.h"
#include "worker/metrics/meter.h"
#include "worker/module/module.h"
#include "worker/move/catalog.h"
#include "worker/move/receiver.h"
#include "worker/move/sender.h"
#include "worker/outbound/dial.h"
#include "worker/outbound/link.h"
#include "worker/outbound/poller.h"
#include "worker/outbound/secure.h"
#include "worker/process.h"
#include "worker/task/task.h"
#include "worker/tls/cipher.h"
#include "worker/tls/tls.h"

#include <stdio.h>
#include <unistd.h>

enum { LAST_CALLS_MS = 1000 };

static launch orders;
static channel *master;
static problem trouble;

static enum { AWAITING_HELLO, SERVING, FINISHING, OUT_OF_TIME } stage;
static timer finish_deadline;

/* A connection that a future has held for all of drain_timeout is closed, and not left mute. */
static void drain_expire(timer *t) {
    LIST_EACH(conn, c, &conn_all, link) {
        if (conn_is_live(c)) self_count(closed_deadline);
        conn_close(c);
    }
}

static timer drain_end = {.fire = drain_expire};

static void finish_expire(timer *t) {
    stage = OUT_OF_TIME;
}

/* Connections are stopped a turn later, so that requests that have already arrived are served. */
static void finish_begin(uint64_t deadline) {
    finish_deadline.fire = finish_expire;
    if (!timer_running(&finish_deadline) || deadline < finish_deadline.deadline)
        timer_start(&finish_deadline, deadline);
    if (stage != SERVING) return;
    stage = FINISHING;
    sender_stay();
    inbox_drain();
}

/* The message is read first, since emptying the inbox may receive another. */
static void finish_heard(ferry_in *in) {
    uint64_t deadline = ferry_get_u64(in);
    bool resigns = ferry_get_bool(in), drained = ferry_get_bool(in);
    finish_begin(deadline);
    if (resigns) runner_resign();
    if (drained) timer_start(&drain_end, turn_time + LAST_CALLS_MS);
}

static void master_gone(void) {
    if (stage == AWAITING_HELLO) {
        problem_set(&trouble, "the master is gone");
        return;
    }
    log_warn("the master is gone; finishing");
    sender_orphan();
    receiver_orphan();
    finish_begin(turn_time + PROCESS_ORPHAN_MS);
}

static void reply_heard(ferry_in *in) {
    ferry_future asked = ferry_get_u64(in);
    int code = ferry_get_i32(in);
    ask_answered(asked, code, ferry_get_str(in));
}

static void master_said(message *m, void *arg) {
    loop_wake();
    if (!m) {
        master_gone();
        return;
    }
    switch (m->type) {
    case MESSAGE_HELLO:
        launch_unpack(&orders, &m->body, &trouble);
        stage = SERVING;
        channel_pause(master); /* the rest waits until the worker has started */
        break;
    case MESSAGE_FINISH:
        finish_heard(&m->body);
        break;
    case MESSAGE_CERTIFY:
        tls_certify(&m->body);
        break;
    case MESSAGE_SECURE:
        tls_secure(m);
        break;
    case MESSAGE_REPLY:
        reply_heard(&m->body);
        break;
    case MESSAGE_COMPARE:
        sender_compare(master, &m->body);
        break;
    case MESSAGE_RETIRE:
        inbox_drain();
        sender_retire(master, &m->body);
        break;
    case MESSAGE_STAY:
        sender_stay();
        break;
    case MESSAGE_COMMIT:
        sender_commit(&m->body);
        break;
    case MESSAGE_RESTORE:
        receiver_restore(master, m, orders.role == LAUNCH_TRIAL);
        break;
    case MESSAGE_ADMIT:
        receiver_admit(&m->body);
        break;
    default:
        break;
    }
}

static int worker_take_seat(void) {
    bool tls = orders.role == LAUNCH_TLS;
    segment plan = tls ? segment_plan_tls(self.config) : segment_plan(self.config);
    if (segment_map(&self.segment, plan, orders.segment) ||
        (!tls && commons_map(&self.commons, self.config, orders.commons)))
        return problem_errno(&trouble, "cannot map the shared memory");
    fd_close(&orders.segment);
    fd_close(&orders.commons);
    self.id = orders.id;
    self.master_bell = orders.master_bell;
    self.role = orders.role == LAUNCH_TASK ? FERRY_TASK_WORKER : FERRY_IO_WORKER;
    self.index = orders.seat;
    self.seat = segment_seat(&self.segment, self.index);
    self.bells = orders.bells.fd;
    loop_watch_bell();
    if (orders.role == LAUNCH_IO || orders.role == LAUNCH_TASK) meter_start();
    return 0;
}

/* One that had to wait for a descriptor may be taken after the others have all moved. */
static bool arrival_take(int socket, const arrival *a) {
    bool taken = socket_take(socket, a);
    sender_poke();
    return taken;
}

static int worker_start_serving(void) {
    promise_start();
    submit_start();
    if (orders.role == LAUNCH_TASK) {
        lent_adopt();
        runner_start();
    }
    if (orders.role == LAUNCH_IO) bus_start();
    outbox_start(&master_courier);
    secure_start(master);
    if (socket_start(&trouble) || poller_start(&trouble) || module_start_all(&trouble))
        return FERRY_EFAILED;
    if (orders.role != LAUNCH_IO) return 0;
    if (config_has_tls(self.config) && cipher_load(&trouble)) return FERRY_EFAILED;
    bus_join();
    actor_start_singletons();
    inbox_start(orders.inbox,
                (inbox_taker){.take = arrival_take, .most = self.config->max_connections});
    return 0;
}

static int worker_start(void) {
    launch_set_inherited(&orders, false);
    if (orders.log >= 0) sink_use(orders.log);
    if (orders.role == LAUNCH_TLS && orders.config->user) process_conceal();
    self.config = orders.config;
    buffer_pool_start(self.config->max_worker_buffers / 8);
    self.generation = orders.generation;
    self.in_service = orders.in_service;
    if (orders.role != LAUNCH_CHECK && worker_take_seat()) return FERRY_EFAILED;
    log_configure(launch_role_name(orders.role), orders.config, &self.seat->counters);
    if (orders.role == LAUNCH_TLS) return tls_start(master, orders.inbox, &trouble);
    if (module_register_all(self.config, module_load, orders.modules.fd, &trouble) ||
        endpoint_resolve_all(self.config, &trouble))
        return FERRY_EFAILED;

    if (orders.role != LAUNCH_CHECK && worker_start_serving()) return FERRY_EFAILED;
    if (orders.role == LAUNCH_CHECK || orders.seat == self.segment.task_seats)
        module_warn_of_unused_settings();
    return 0;
}

static void worker_report_start(int failure) {
    ferry_out report = {0};
    if (failure) {
        writer_put_string(&report, trouble.text);
    } else {
        ferry_put_array(&report, registry_count());
        for (uint32_t id = 1; id <= registry_count(); id++)
            writer_put_string(&report, registry_label(id));
        catalog_pack(&report);
        meter_introduce(&report);
    }
    channel_send(master, failure ? MESSAGE_FAILED : MESSAGE_READY, &report, NULL, 0);
    writer_free(&report);
}

static void wake_at_once(timer *t) {
}

/* Actors go last, because the calls that are being finished may need them. */
static void stop_connections(bool with_socket) {
    LIST_EACH(conn, c, &conn_all, link) {
        if (conn_has_socket(c) == with_socket) conn_stop(c);
    }
}

static bool others_need_actors(void) {
    return orders.role == LAUNCH_IO && self.commons.bus->winding_down;
}

static void worker_serve(void) {
    channel_resume(master);
    while (stage == SERVING) loop_step();

    timer at_once = {.fire = wake_at_once};
    timer_start(&at_once, 0);
    loop_step();
    timer_stop(&at_once);
    self.finishing = true;
    if (orders.role == LAUNCH_TLS) tls_stop();
    stop_connections(true);
    while (stage != OUT_OF_TIME &&
           (conn_count() || turn_unfinished() || turn_has_work() || others_need_actors())) {
        if (!conn_count_of(CONN_ACCEPTED) && !others_need_actors()) stop_connections(false);
        if (!turn_unfinished() && !others_need_actors()) link_close_residents();
        loop_step();
    }
}

static int worker_finish(void) {
    bool abandons = conn_count() || submit_outstanding();
    if (abandons)
        log_error("out of time: abandoning %u connections and %u tasks", conn_count(),
                  submit_outstanding());
    counters_add(&self.seat->counters, COUNTER_closed_deadline, conn_count());
    future_cancel_all();
    conn_settle_all(); /* callers still hear that their calls were cancelled */
    LIST_EACH(conn, c, &conn_all, link) {
        if (buffer_length(&c->output))
            conn_abort(c);
        else
            conn_close(c);
    }
    conn_settle_all();
    future_cancel_all();
    module_stop_all();
    outbox_stop();
    log_flush();
    return abandons ? LAUNCH_EXIT_ABANDONED : 0;
}

int worker_main(int socket) {
    process_prepare(socket);
    if (loop_init(&trouble)) {
        log_error("%s", trouble.text);
        return LAUNCH_EXIT_FAILED;
    }
    master = channel_new(loop_uv(), socket, master_said, NULL);
    while (stage == AWAITING_HELLO && !trouble.text[0]) uv_run(loop_uv(), UV_RUN_ONCE);

    int failure = trouble.text[0] ? FERRY_EFAILED : worker_start();
    worker_report_start(failure);
    if (failure) return LAUNCH_EXIT_FAILED;
    if (orders.role == LAUNCH_CHECK) return 0;
    worker_serve();
    if (orders.role == LAUNCH_TLS) return 0;
    int status = worker_finish();
    if (!dial_has_lookups()) return status;
    fflush(NULL);
    _exit(status); /* exit would wait for the resolver's threads */
}
