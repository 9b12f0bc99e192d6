/* How a TLS connection passes between processes: as one descriptor, a Unix socket in which a single
 * packet waits with the connection's own socket, its keys and its details. The master passes it on
 * unopened, so the keys are never in its memory, nor in any that is shared.
 *
 * No key and sequence number ever seal two records, because one copy alone is ever live:
 * - A TLS worker frees OpenSSL's connection before it packs, and packs only what nobody has used.
 * - A parcel can be opened once. One that is taken back from an inbox is still unopened, and if its
 *   opener dies the connection goes with it.
 * - A move packs a frozen connection, which seals nothing, and the receiver's copy is frozen too.
 *   The master's one verdict thaws one of them, and the other is wiped; with no master, both are.
 *   A second try, or a move back, packs afresh from the copy that thawed.
 * - A trial worker is sent no descriptors.
 * - A record that is sealed is never sealed again: what is unsent of it moves as it is. */
#pragma once

#include "worker/tls/record.h"

enum { PARCEL_MOST_DETAILS = 16384 };

/* Packs into one end of a SOCK_SEQPACKET pair. In place of this, that end may be sent a sentence
 * that says why there is no session. Returns 0, or -1 and errno. The caller keeps its socket. */
int parcel_fill(int end, int socket, const tls_record_layer *records, const char *details);

/* The same with a new pair. Returns the parcel, or -1 and errno. */
int parcel_new(int socket, const tls_record_layer *records, const char *details);

/* Closes the parcel, and returns the socket or -1. The caller frees the details. */
int parcel_open(int parcel, tls_record_layer *records, char **details, problem *why);
