/* Takes a URL apart, and looks nothing up. */
#include "shared/net/url.h"

#include "shared/base/text.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/un.h>

/* The limit of DNS. libuv before 1.48 cuts a longer name short, and looks up what is left. */
enum { LONGEST_HOST = 254 };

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

static int split_path(const char *text, url_parts *u, problem *p) {
    u->path = text;
    if (text[0] && text[strlen(text) - 1] != '/') return 0;
    return problem_set(p, "it names no file; write %s+unix:///path/to/socket", u->pipeline);
}

static int check_host_and_port(const url_parts *u, problem *p) {
    if (u->port[strspn(u->port, "0123456789")] || strtoul(u->port, NULL, 10) > UINT16_MAX)
        return problem_set(p, "the port must be a number from 0 to 65535");
    if (strlen(u->host) > LONGEST_HOST)
        return problem_set(p, "a host's name can have %d bytes", LONGEST_HOST);

    /* The resolver would also take "0" and "127.1", and read "010" as octal. */
    struct in_addr ignored;
    bool numeric = u->host[0] && !u->host[strspn(u->host, "0123456789.")];
    if (numeric && inet_pton(AF_INET, u->host, &ignored) != 1)
        return problem_set(p, "\"%s\" is not an IPv4 address", u->host);
    return 0;
}

static int split_host_and_port(char *text, url_parts *u, problem *p) {
    char *slash = strchr(text, '/');
    if (slash == text && slash[1])
        return problem_set(p, "for a Unix socket write %s+unix://%s",
                           strcmp(u->pipeline, "unix") ? u->pipeline : "rpc", text);
    if (slash && slash[1]) return problem_set(p, "nothing can follow the port");
    if (slash) *slash = '\0';

    u->bracketed = text[0] == '[';
    char *host = text + u->bracketed, *end = strchrnul(host, u->bracketed ? ']' : ':');
    if (u->bracketed ? !*end : strchr(text, ':') != strrchr(text, ':'))
        return problem_set(p, "an IPv6 address goes in brackets, as in [::1]:7000");
    const char *colon = end + u->bracketed;
    if (*colon != ':' || !colon[1])
        return problem_set(p, "it needs a host and a port, as in %s://127.0.0.1:7000", u->pipeline);
    *end = '\0';
    u->host = host;
    u->port = colon + 1;
    return check_host_and_port(u, p);
}

static int refuse_transport(const char *suffix, problem *p) {
    suggestion near = {.word = suffix};
    suggestion_offer(&near, "+unix");
    suggestion_offer(&near, "+tls");
    suggestion_offer(&near, "+tls+unix");
    problem_set(p, "unknown transport \"%s\"", suffix);
    return problem_suggest(p, near.best);
}

int url_split(char *text, url_parts *u, problem *p) {
    *u = (url_parts){.pipeline = text};
    char *rest = strstr(text, "://");
    if (!rest || text[0] == ':' || text[0] == '+')
        return problem_set(p, "it must start with a pipeline, as in rpc://127.0.0.1:7000");
    *rest = '\0';
    rest += strlen("://");

    char *end = strchrnul(text, '+');
    bool https = text_equal((ferry_str){text, (size_t)(end - text)}, FERRY_STR("https"));
    u->tls = https || !strcmp(end, "+tls") || !strcmp(end, "+tls+unix");
    const char *transport = u->tls && !https ? end + strlen("+tls") : end;
    bool local = !strcmp(transport, "+unix");
    if (transport[0] && !local) return refuse_transport(transport, p);
    end[-https] = '\0';
    return local ? split_path(rest, u, p) : split_host_and_port(rest, u, p);
}
