/* Preloaded in place of the resolver, so that no test asks DNS. "2-1.test" is 127.0.0.2 and then
 * 127.0.0.1, "hangs.test" never answers, and no other name exists but localhost. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int numeric(const char *host, const char *port, struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    return real(host, port, &hints, found);
}

__attribute__((visibility("default"))) int getaddrinfo(const char *host, const char *port,
                                                       const struct addrinfo *hints, /* NOLINT */
                                                       struct addrinfo **found) {
    while (strcmp(host, "hangs.test") == 0) pause();
    if (strcmp(host, "localhost") == 0) return numeric("127.0.0.1", port, found);
    if (!strstr(host, ".test") || !strchr("123456789", *host)) return numeric(host, port, found);
    for (char *end;; host = end + 1, found = &(*found)->ai_next) {
        char address[32];
        snprintf(address, sizeof address, "127.0.0.%ld", strtol(host, &end, 10));
        int failed = numeric(address, port, found);
        if (failed || *end != '-') return failed;
    }
}
