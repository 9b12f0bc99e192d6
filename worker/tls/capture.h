/* Follows a handshake that OpenSSL makes, so as to carry on from its last record. */
#pragma once

#include "shared/tls/libssl.h"
#include "worker/tls/record.h"

/* TLS 1.2's Finished, as AES seals it. */
enum { CAPTURE_FINISHED = TLS_RECORD_OVERHEAD + 16 };

typedef struct capture {
    tls_record_layer records;      /* its owner wipes them */
    uint8_t secret_in, secret_out; /* their lengths */
    uint8_t last_sent[CAPTURE_FINISHED];
} capture;

/* Call before the handshake, once the connection has its BIO. `c` is zeroed, and outlives it. */
void capture_start(capture *c, SSL *ssl);

/* Completes `records` once the handshake has succeeded. OpenSSL must send nothing afterwards. */
bool capture_finish(capture *c, SSL *ssl);
