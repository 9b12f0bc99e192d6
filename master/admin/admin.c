/* The admin listener's sockets. A client gets one read, or one piece of its page, in each turn of
 * the master's loop, and has a deadline for its whole visit. */
#include "master/admin/admin.h"

#include "master/accept/door.h"
#include "master/accept/listener.h"
#include "master/admin/page.h"
#include "master/config/url.h"
#include "master/master.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"
#include "shared/net/shortage.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_VISITORS = 32, VISIT_MS = 30000 };

/* A visitor that has its answer is read until it closes, since unread input would reset it. */
typedef enum visit_stage { VISIT_ASKING, VISIT_HEARING, VISIT_LEAVING } visit_stage;

typedef struct visitor {
    list link;
    int fd;
    visit_stage stage;
    uint64_t deadline;
    buffer request;
    page page;
    uv_poll_t poll;
} visitor;

static struct {
    char *url;
    uv_timer_t expiry;
    unsigned visitor_count;
} admin;

static list visitors = LIST_INIT(visitors); /* oldest first */

static void visitor_closed(uv_handle_t *poll) {
    free(poll->data);
}

static void visitor_free(visitor *v) {
    list_remove(&v->link);
    admin.visitor_count--;
    uv_close((uv_handle_t *)&v->poll, visitor_closed);
    close(v->fd);
    buffer_free(&v->request);
    page_fini(&v->page);
}

static void visitors_expire(uv_timer_t *timer) {
    uint64_t now = clock_ms();
    LIST_EACH(visitor, v, &visitors, link) {
        if (v->deadline > now) {
            master_timer_start(&admin.expiry, visitors_expire, v->deadline - now);
            return;
        }
        visitor_free(v);
    }
}

static void visitor_ready(uv_poll_t *poll, int status, int events);

static void visitor_enter(visitor *v, visit_stage stage) {
    v->stage = stage;
    uv_poll_start(&v->poll, stage == VISIT_HEARING ? UV_WRITABLE : UV_READABLE, visitor_ready);
}

/* This and the next return whether the visit goes on. */
static bool visitor_read(visitor *v) {
    char bytes[PAGE_LONGEST_HEAD];
    ssize_t length = read(v->fd, bytes, sizeof bytes);
    if (length <= 0) return length < 0 && shortage_passes(errno);
    if (v->stage == VISIT_LEAVING) return true;
    if (buffer_append(&v->request, bytes, (size_t)length)) return false;
    if (page_answer(&v->page, buffer_bytes(&v->request))) visitor_enter(v, VISIT_HEARING);
    return true;
}

static bool visitor_write(visitor *v) {
    page *p = &v->page;
    if (p->rest && !buffer_length(&p->output)) page_continue(p);
    if (p->broken) return false;
    ferry_str unsent = buffer_bytes(&p->output);
    ssize_t length = write(v->fd, unsent.ptr, unsent.len);
    if (length < 0) return shortage_passes(errno);
    buffer_consume(&p->output, (size_t)length);
    if (p->rest || buffer_length(&p->output)) return true;
    shutdown(v->fd, SHUT_WR);
    visitor_enter(v, VISIT_LEAVING);
    return true;
}

static void visitor_ready(uv_poll_t *poll, int status, int events) {
    visitor *v = poll->data;
    if (status < 0 || !(v->stage == VISIT_HEARING ? visitor_write(v) : visitor_read(v)))
        visitor_free(v);
}

static visitor *visitor_new(int fd) {
    visitor *v = must_alloc(sizeof *v);
    v->fd = fd;
    v->deadline = clock_ms() + VISIT_MS;
    MUST(uv_poll_init(master.loop, &v->poll, fd) == 0);
    v->poll.data = v;
    list_append(&visitors, &v->link);
    admin.visitor_count++;
    if (!master_timer_running(&admin.expiry))
        master_timer_start(&admin.expiry, visitors_expire, VISIT_MS);
    return v;
}

/* The oldest visitor makes room, so that idle ones cannot keep a health check out. */
static void admin_admit(int fd) {
    if (admin.visitor_count == MOST_VISITORS)
        visitor_free(CONTAINER_OF(visitors.next, visitor, link));
    visitor_enter(visitor_new(fd), VISIT_ASKING);
}

static door entrance = {.admit = admin_admit, .fd = -1};

int admin_start(const config *c, problem *p) {
    if (!c->admin) return 0;
    listener_config l = {0};
    bool failed = url_parse(&l, c->admin, (place){"admin", 0}, p) ||
                  door_open(&entrance, &l.address, l.address_length, SOCK_STREAM, l.url, p);
    if (!failed) {
        admin.url = listener_url(entrance.fd, &l);
        log_info("metrics and health checks are on %s", admin.url);
    }
    listener_config_fini(&l);
    return failed ? FERRY_EFAILED : 0;
}

void admin_stop(void) {
    door_remove(&entrance);
}

const char *admin_url(void) {
    return admin.url;
}

static void visitor_carry(carrier *c, visitor *v) {
    int fd = v ? v->fd : -1;
    carry_fd(c, &fd);
    if (!v) v = visitor_new(fd);
    while (v->page.rest) page_continue(&v->page);
    CARRY(c, v->stage);
    CARRY(c, v->page.broken);
    carry_buffer(c, &v->request);
    carry_buffer(c, &v->page.output);
    if (carrier_is_reading(c)) visitor_enter(v, v->stage);
}

void admin_carry(carrier *c) {
    if (!door_carry(c, &entrance)) return;
    carry_string(c, &admin.url);
    for (list *at = visitors.next; carry_more(c, at != &visitors); at = at->next)
        visitor_carry(c, carrier_is_reading(c) ? NULL : CONTAINER_OF(at, visitor, link));
}
