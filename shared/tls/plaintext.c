/* The details that lead a plaintext stream, and the mark on one that was cut short. */
#include "shared/tls/plaintext.h"

#include "shared/base/must.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

char *plaintext_take_details(int socket, size_t length) {
    char *details = must_alloc(length);
    if (recv(socket, details, length, MSG_DONTWAIT) == (ssize_t)length) return details;
    free(details);
    return NULL;
}

static const char *after(const char *text) {
    return text + strlen(text) + 1;
}

size_t plaintext_details_length(const char *details) {
    const char *at = details;
    while (*at) at = after(after(at));
    return (size_t)(after(at) - details);
}

char *plaintext_find_details(int socket) {
    char seen[PLAINTEXT_MOST_DETAILS + 3] = {0};
    if (recv(socket, seen, PLAINTEXT_MOST_DETAILS, MSG_DONTWAIT | MSG_PEEK) <= 0) return NULL;
    return plaintext_take_details(socket, plaintext_details_length(seen));
}

void plaintext_refuse(int socket, const char *why) {
    char details[512];
    int length = snprintf(details, sizeof details, "error%c%.500s%c", 0, why, 0);
    send(socket, details, (size_t)length + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

const char *plaintext_detail(const char *details, const char *name) {
    for (const char *at = details; *at; at = after(after(at)))
        if (strcmp(at, name) == 0) return after(at);
    return NULL;
}

/* The mark is an address, which the kernel picks. Unlike data it needs no room in the socket, and
 * the peer can still read it after the close. */
void plaintext_mark_cut(int socket) {
    struct sockaddr any = {.sa_family = AF_UNIX};
    (void)!bind(socket, &any, sizeof any.sa_family);
}

bool plaintext_was_cut(int socket) {
    struct sockaddr_un name;
    socklen_t length = sizeof name;
    return !getpeername(socket, (struct sockaddr *)&name, &length) &&
           length > sizeof name.sun_family;
}
