/* A script: the bytes that the load generator and the floor exchange. The driver writes it as files
 * in one directory, so neither program knows a protocol. */
#pragma once

#include <stddef.h>

struct bytes {
    char *data;
    size_t size;
};

struct exchange {
    struct bytes request;
    struct bytes reply;
    struct bytes mask; /* as long as the reply; zero where it may vary, as a date does */
};

struct script {
    struct exchange greeting; /* once on each connection */
    struct exchange batch;    /* then again and again */
};

/* Exits with a message if a file cannot be read. The script lasts as long as the process. */
struct script script_load(const char *directory);
