/* Reads an address from the command line. */
#include "tests/bench/address.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct address address_parse(const char *text) {
    if (text[0] != '/')
        return (struct address){.tcp = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)strtoul(text, NULL, 10)),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}},
                                .size = sizeof(struct sockaddr_in)};
    struct address address = {.local = {.sun_family = AF_UNIX}, .size = sizeof address.local};
    size_t size = strlen(text) + 1;
    if (size > sizeof address.local.sun_path) errx(2, "%s is too long for a socket's path", text);
    memcpy(address.local.sun_path, text, size);
    return address;
}
