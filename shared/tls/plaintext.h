/* The socket pair that carries one connection's plaintext between a TLS worker and an I/O worker.
 *
 * The TLS worker starts the stream with the session's details: pairs of C strings, a name and a
 * value, and then an empty name. The connection's arrival says how long they are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PLAINTEXT_MOST_DETAILS = 16384 };

/* Returns memory that the caller frees, or NULL. */
char *plaintext_take_details(int socket, size_t length);

/* For an outbound connection, which has no arrival: the details come in one write, and say how long
 * they are themselves. If the handshake fails, the only one is "error". */
char *plaintext_find_details(int socket);
void plaintext_refuse(int socket, const char *why);

size_t plaintext_details_length(const char *details);

/* NULL if there is no such name. */
const char *plaintext_detail(const char *details, const char *name);

/* A Unix socket has no reset, so a side that cuts the stream short marks its end before closing it,
 * and the other side looks for the mark when it reads the end of the stream. */
void plaintext_mark_cut(int socket);
bool plaintext_was_cut(int socket);
