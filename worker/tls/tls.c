/* Keeps a TLS worker's sites up to date, and matches each new connection to one. */
#include "worker/tls/tls.h"

#include "shared/base/must.h"
#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "worker/connection/inbox.h"
#include "worker/outbound/poller.h"
#include "worker/self.h"
#include "worker/tls/cipher.h"
#include "worker/tls/handshake.h"
#include "worker/tls/trust.h"

#include <stdlib.h>

typedef struct served {
    uint32_t listener_id;
    site *site;
} served;

static channel *master;
static served *sites;
static size_t site_count;

static void sites_free(served *all, size_t count) {
    for (size_t i = 0; i < count; i++) site_release(all[i].site);
    free(all);
}

static void sites_replace(const config *c, ferry_in *in, problem *p) {
    ferry_in files = reader_over(ferry_get_str(in));
    ferry_str ticket_key = ferry_get_str(in);
    served *fresh = must_alloc(c->listener_count * sizeof *fresh);
    size_t count = 0;
    for (size_t i = 0; i < c->listener_count; i++) {
        uint32_t id = ferry_get_u32(in);
        if (!c->listeners[i].tls.enabled) continue;
        site *s = site_new(&c->listeners[i], &files, p);
        if (!s) {
            sites_free(fresh, count);
            return;
        }
        site_share_sessions(s, ticket_key, id);
        fresh[count++] = (served){id, s};
    }
    trust_set(ferry_get_str(&files));
    sites_free(sites, site_count);
    sites = fresh;
    site_count = count;
}

void tls_certify(ferry_in *in) {
    problem p = {""};
    config *c = config_unpack(in, &p);
    if (c) {
        log_start("tls", (ferry_level)c->log_level);
        sites_replace(c, in, &p);
    }
    if (p.text[0]) log_error("cannot take the new certificates: %s", p.text);
    config_free(c);
}

/* The master sends new certificates before the connections that are to get them. */
static void tls_catch_up(void) {
    channel_drain(master);
}

static bool tls_take(int socket, const arrival *a) {
    for (size_t i = 0; i < site_count && !self.finishing; i++) {
        if (sites[i].listener_id != a->listener) continue;
        handshake_accept(socket, sites[i].site, a);
        return true;
    }
    fd_close(&socket);
    return false;
}

void tls_secure(message *m) {
    char *host = reader_copy_string(&m->body);
    uint64_t deadline = ferry_get_u64(&m->body);
    if (m->fds.count == 2 && !self.finishing)
        handshake_connect(packet_take_fd(&m->fds, 0), packet_take_fd(&m->fds, 1), host, deadline);
    free(host);
}

int tls_start(channel *to_master, int inbox, problem *p) {
    if (libssl_load(p) || cipher_load(p) || poller_start(p)) return FERRY_EFAILED;
    master = to_master;
    handshake_start(master, inbox);
    inbox_start(inbox, (inbox_taker){.prepare = tls_catch_up, .take = tls_take});
    return 0;
}

void tls_stop(void) {
    handshake_drop_all();
}
