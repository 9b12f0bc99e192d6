/* Turns a URL into a pipeline's name and a socket address. */
#include "master/config/url.h"

#include "shared/base/must.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

static int locate_path(listener_config *l, const char *text, place at, problem *p) {
    char *path = place_path(at, text, p);
    if (!path) return FERRY_EFAILED;
    char *given = l->url;
    l->url = must_format("%.*s://%s", (int)(strstr(given, "://") - given), given, path);
    free(given);
    int failed = url_unix_address(path, &l->address, &l->address_length, p);
    free(path);
    return failed;
}

static int resolve_host(listener_config *l, const url_parts *u, problem *p) {
    const char *host = u->host;
    bool bracketed = u->bracketed;
    if (!host[0] || !strcmp(host, "*"))
        return problem_set(p, "it needs a host: 127.0.0.1 for this machine alone, or 0.0.0.0 or "
                              "[::] for every interface");

    struct addrinfo *found, hints = {.ai_family = bracketed ? AF_INET6 : AF_UNSPEC,
                                     .ai_socktype = SOCK_STREAM,
                                     .ai_flags = AI_NUMERICSERV | (bracketed ? AI_NUMERICHOST : 0)};
    int code = getaddrinfo(host, u->port, &hints, &found);
    if (code && bracketed) return problem_set(p, "\"%s\" is not an IPv6 address", host);
    if (code == EAI_SYSTEM) return problem_errno(p, "cannot resolve \"%s\"", host);
    if (code) return problem_set(p, "cannot resolve \"%s\": %s", host, gai_strerror(code));

    const struct addrinfo *best = found;
    for (const struct addrinfo *a = found->ai_next; a; a = a->ai_next)
        if (a->ai_family == AF_INET && best->ai_family != AF_INET) best = a;
    memcpy(&l->address, best->ai_addr, best->ai_addrlen);
    l->address_length = best->ai_addrlen;
    freeaddrinfo(found);
    return 0;
}

/* Cuts `text` up as it goes. */
static int parse_parts(listener_config *l, char *text, place at, problem *p) {
    url_parts u;
    if (url_split(text, &u, p)) return FERRY_EFAILED;
    l->pipeline = must_format("%s", u.pipeline);
    l->tls.enabled = u.tls;
    return u.path ? locate_path(l, u.path, at, p) : resolve_host(l, &u, p);
}

int url_parse(listener_config *l, const char *url, place at, problem *p) {
    l->url = must_format("%s", url);
    l->origin = place_name(at);
    problem cause = {""};
    char *scratch = must_format("%s", url);
    int failed = parse_parts(l, scratch, at, &cause);
    free(scratch);
    return failed ? place_fail(at, p, "cannot use \"%.200s\": %s", url, cause.text) : 0;
}

char *url_host(const listener_config *l) {
    if (l->address.ss_family == AF_UNIX) return must_format("localhost");
    const char *host = strstr(l->url, "://") + strlen("://");
    host += *host == '[';
    return must_copy(host, strcspn(host, host[-1] == '[' ? "]" : ":"));
}

bool url_same_address(const listener_config *a, const listener_config *b) {
    return a->address_length == b->address_length &&
           !memcmp(&a->address, &b->address, a->address_length);
}

bool url_conflicts(const listener_config *a, const listener_config *b) {
    if (a->address.ss_family != b->address.ss_family) return false;
    bool same = url_same_address(a, b);
    if (a->address.ss_family == AF_INET) {
        const struct sockaddr_in *x = (const void *)&a->address, *y = (const void *)&b->address;
        return x->sin_port && x->sin_port == y->sin_port &&
               (same || x->sin_addr.s_addr == INADDR_ANY || y->sin_addr.s_addr == INADDR_ANY);
    }
    if (a->address.ss_family == AF_INET6) {
        const struct sockaddr_in6 *x = (const void *)&a->address, *y = (const void *)&b->address;
        return x->sin6_port && x->sin6_port == y->sin6_port &&
               (same || IN6_IS_ADDR_UNSPECIFIED(&x->sin6_addr) ||
                IN6_IS_ADDR_UNSPECIFIED(&y->sin6_addr));
    }
    return same;
}
