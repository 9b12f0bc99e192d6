/* ferry_connect: checks what is asked, and makes the connection, its link and its dial. */
#include "shared/net/url.h"
#include "worker/connection/endpoint.h"
#include "worker/outbound/dial.h"
#include "worker/outbound/link.h"
#include "worker/outbound/poller.h"
#include "worker/task/future.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_URL = 512 };

typedef struct target {
    char text[LONGEST_URL + 1];
    url_parts parts;
} target;

static int target_parse(target *t, const char *url, problem *p) {
    struct sockaddr_storage address;
    struct in6_addr ignored;
    socklen_t length;
    const url_parts *u = &t->parts;
    if (snprintf(t->text, sizeof t->text, "%s", url) > LONGEST_URL)
        return problem_set(p, "it has more than %d bytes", LONGEST_URL);
    if (url_split(t->text, &t->parts, p)) return FERRY_EFAILED;
    if (u->path) return url_unix_address(u->path, &address, &length, p);
    if (strchr(u->host, '@')) return problem_set(p, "it cannot hold a user or a password");
    if (!u->host[0] || !strtoul(u->port, NULL, 10))
        return problem_set(p, "it needs a host, and a port from 1 to 65535");
    if (u->bracketed && !strchr(u->host, '%') && inet_pton(AF_INET6, u->host, &ignored) != 1)
        return problem_set(p, "\"%s\" is not an IPv6 address", u->host);
    return 0;
}

/* Whatever comes before an "@" may be a password. */
static const char *url_to_show(const char *url) {
    return strchr(url, '@') ? strrchr(url, '@') : url;
}

int ferry_check_url(ferry_module *m, const char *url) {
    target t;
    problem p = {""};
    if (!url) url = "";
    if (!target_parse(&t, url, &p)) return registry_error();
    return registry_fail(m, FERRY_EINVAL, "cannot use \"%.200s\": %s", url_to_show(url), p.text);
}

static const endpoint *endpoint_for(const char *scheme, problem *p) {
    char name[LONGEST_URL + sizeof "-client"];
    snprintf(name, sizeof name, "%s-client", scheme);
    const endpoint *e = endpoint_find(FERRY_STR(""), text_from(name));
    if (!e) e = endpoint_find(FERRY_STR(""), text_from(scheme));
    if (e && !e->pipeline->for_actors) return e;
    problem_set(p, "no module registers a pipeline named \"%s\"", scheme);
    problem_suggest(p, registry_nearest(&pipeline_kind, scheme));
    return NULL;
}

static int owner_check(ferry_ctx *owner, problem *p) {
    if (!poller_is_available()) {
        problem_set(p, "there are no outbound connections in FERRY_MODULE or in the test harness");
        return FERRY_EROLE;
    }
    if (!owner && !link_takes_residents()) {
        problem_set(p, "this worker is not serving");
        return FERRY_EROLE;
    }
    if (!owner) return 0;
    if (!ctx_is_live(owner)) {
        problem_set(p, "its owner has closed");
        return FERRY_ECLOSED;
    }
    link_group g;
    link_gather(link_root(owner->conn), &g);
    if (g.count < LINK_LARGEST_GROUP) return 0;
    problem_set(p, "its owner has %d outbound connections already", LINK_LARGEST_GROUP - 1);
    return FERRY_ETOOBIG;
}

static ferry_future connect_refuse(int code, const char *url, const problem *p) {
    problem whole = {""};
    problem_set(&whole, "cannot connect to %.200s: %s", url_to_show(url), p->text);
    return future_done(code, whole.text);
}

static ferry_future connect_anew(ferry_ctx *owner, const char *name, const char *url) {
    target t;
    problem p;
    p.text[0] = 0;
    if (target_parse(&t, url, &p)) return connect_refuse(FERRY_EINVAL, url, &p);
    const endpoint *e = endpoint_for(t.parts.pipeline, &p);
    int code = e ? owner_check(owner, &p) : FERRY_EUNKNOWN;
    if (code) return connect_refuse(code, url, &p);
    conn *c = dial_start(e, &t.parts, url);
    if (!c) return future_done(FERRY_ENOMEM, NULL);

    conn_set_kind(c, owner && owner->conn->kind != CONN_RESIDENT ? CONN_OWNED : CONN_RESIDENT);
    c->duplex = true;
    c->idle_timeout = 0; /* the setting is for clients */
    link_add(owner, name, url, c);
    conn_open(c);
    return dial_future(c);
}

ferry_future ferry_connect(ferry_ctx *owner, const char *name, const char *url) {
    if (!self_on_loop) return 0;
    if (!name || !url) return future_done(FERRY_EINVAL, "ferry_connect needs a name and a URL");
    outbound_link *l = link_find(owner, name);
    if (l && !strcmp(l->url, url)) return dial_future(l->conn);
    if (l) conn_close(l->conn); /* even if the new URL is refused, or its calls would go there */
    return connect_anew(owner, name, url);
}
