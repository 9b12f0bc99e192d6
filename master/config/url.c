/* Turns a URL into a pipeline's name and a socket address. */
#include "master/config/url.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/un.h>

static const char digits[] = "0123456789";

int url_unix_address(const char *path, struct sockaddr_storage *address, socklen_t *length,
                     problem *p) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    size_t size = strlen(path) + 1;
    if (size > sizeof local.sun_path)
        return problem_set(p, "a socket's path can have %zu bytes, and \"%.300s\" has %zu",
                           sizeof local.sun_path - 1, path, size - 1);
    memcpy(local.sun_path, path, size);
    memcpy(address, &local, sizeof local);
    *length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);
    return 0;
}

static int parse_path(listener_config *l, const char *text, place at, problem *p) {
    if (!text[0] || text[strlen(text) - 1] == '/')
        return problem_set(p, "it names no file; write %s+unix:///path/to/socket", l->pipeline);
    char *path = place_path(at, text, p);
    if (!path) return FERRY_EFAILED;
    char *given = l->url;
    l->url = must_format("%.*s://%s", (int)(strstr(given, "://") - given), given, path);
    free(given);
    int failed = url_unix_address(path, &l->address, &l->address_length, p);
    free(path);
    return failed;
}

static int resolve_host(listener_config *l, const char *host, bool bracketed, const char *port,
                        problem *p) {
    /* The resolver would also take "0" and "127.1", and read "010" as octal. */
    struct in_addr ignored;
    if (!host[strspn(host, "0123456789.")] && inet_pton(AF_INET, host, &ignored) != 1)
        return problem_set(p, "\"%s\" is not an IPv4 address", host);

    struct addrinfo *found, hints = {.ai_family = bracketed ? AF_INET6 : AF_UNSPEC,
                                     .ai_socktype = SOCK_STREAM,
                                     .ai_flags = AI_NUMERICSERV | (bracketed ? AI_NUMERICHOST : 0)};
    int code = getaddrinfo(host, port, &hints, &found);
    if (code && bracketed) return problem_set(p, "\"%s\" is not an IPv6 address", host);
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
static int parse_host_and_port(listener_config *l, char *text, problem *p) {
    char *slash = strchr(text, '/');
    if (slash == text && slash[1])
        return problem_set(p, "for a Unix socket write %s+unix://%s",
                           strcmp(l->pipeline, "unix") ? l->pipeline : "rpc", text);
    if (slash && slash[1]) return problem_set(p, "nothing can follow the port");
    if (slash) *slash = '\0';

    bool bracketed = text[0] == '[';
    char *host = text + bracketed, *end = strchrnul(host, bracketed ? ']' : ':');
    if (bracketed ? !*end : strchr(text, ':') != strrchr(text, ':'))
        return problem_set(p, "an IPv6 address goes in brackets, as in [::1]:7000");
    char *port = end + bracketed;
    if (*port != ':' || !port[1])
        return problem_set(p, "it needs a host and a port, as in %s://127.0.0.1:7000", l->pipeline);
    port++;
    *end = '\0';
    if (!host[0] || !strcmp(host, "*"))
        return problem_set(p, "it needs a host: 127.0.0.1 for this machine alone, or 0.0.0.0 or "
                              "[::] for every interface");
    if (port[strspn(port, digits)] || strtoul(port, NULL, 10) > UINT16_MAX)
        return problem_set(p, "the port must be a number from 0 to 65535");
    return resolve_host(l, host, bracketed, port, p);
}

/* Cuts `text` up as it goes. */
static int parse_parts(listener_config *l, char *text, place at, problem *p) {
    char *rest = strstr(text, "://");
    if (!rest || text[0] == ':' || text[0] == '+')
        return problem_set(p, "it must start with a pipeline, as in rpc://127.0.0.1:7000");
    *rest = '\0';
    rest += strlen("://");
    const char *suffix = strchrnul(text, '+');
    size_t length = (size_t)(suffix - text);
    bool https = text_equal((ferry_str){text, length}, FERRY_STR("https"));
    l->pipeline = must_copy(text, length - https);
    l->tls.enabled = https || !strcmp(suffix, "+tls") || !strcmp(suffix, "+tls+unix");
    if (l->tls.enabled && !https) suffix += strlen("+tls");

    if (!strcmp(suffix, "+unix")) return parse_path(l, rest, at, p);
    if (!suffix[0]) return parse_host_and_port(l, rest, p);
    suggestion near = {.word = suffix};
    suggestion_offer(&near, "+unix");
    suggestion_offer(&near, "+tls");
    suggestion_offer(&near, "+tls+unix");
    problem_set(p, "unknown transport \"%s\"", suffix);
    return problem_suggest(p, near.best);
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

bool url_conflicts(const listener_config *a, const listener_config *b) {
    if (a->address.ss_family != b->address.ss_family) return false;
    bool same = a->address_length == b->address_length &&
                !memcmp(&a->address, &b->address, a->address_length);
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
