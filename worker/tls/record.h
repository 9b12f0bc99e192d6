/* The records of a session whose handshake is over: RFC 8446 for TLS 1.3, and RFC 5246, 5288 and
 * 7905 for TLS 1.2. It knows no socket and no clock. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/tls/cipher.h"

enum { TLS_RECORD_HEADER = 5, TLS_RECORD_CONTENT = 16384 };
enum { TLS_RECORD_EXPLICIT_NONCE = 8 }; /* TLS 1.2 with AES sends the end of each nonce */
enum {
    TLS_RECORD_OVERHEAD = TLS_RECORD_HEADER + TLS_RECORD_EXPLICIT_NONCE + CIPHER_TAG
}; /* at most */

enum {
    TLS_RECORD_LEAST_ROOM = 2 * TLS_RECORD_OVERHEAD
}; /* takes an alert, a key update or some data */

enum { TLS_RECORD_CHANGE_CIPHER = 20, TLS_RECORD_ALERT, TLS_RECORD_HANDSHAKE, TLS_RECORD_DATA };

typedef enum tls_record_input {
    TLS_RECORD_INPUT_OPEN,
    TLS_RECORD_INPUT_ENDED,  /* by close_notify */
    TLS_RECORD_INPUT_BROKEN, /* nothing more may be sent, but for tls_record_seal_alert */
} tls_record_input;

/* One direction. A record's nonce is `iv` with the sequence number XORed into its end. */
typedef struct traffic {
    uint64_t sequence;
    uint8_t secret[CIPHER_SECRET]; /* in TLS 1.3 */
    uint8_t key[CIPHER_KEY], iv[CIPHER_NONCE];
} traffic;

/* It has no pointers, and passes between processes as it is: see LAYOUT_VERSION. */
typedef struct tls_record_layer {
    traffic in, out;
    uint64_t wear;     /* how much the outgoing key has sealed, in bytes */
    uint16_t fragment; /* the limit on a record's content, both ways */
    uint8_t cipher, input;
    uint8_t alert; /* to end the output with, or the fatal one that the peer sent */
    bool tls13, client;
    bool owes_update, output_ended;
    struct {                /* the handshake message that is arriving */
        uint8_t seen, type; /* `seen` counts the bytes of its header */
        uint32_t left;
    } message;
} tls_record_layer;

static inline size_t tls_record_explicit_nonce(const tls_record_layer *r) {
    return r->tls13 || r->cipher == CIPHER_CHACHA ? 0 : TLS_RECORD_EXPLICIT_NONCE;
}

/* Makes a direction's key and iv from its secret, in TLS 1.3. */
bool tls_record_derive(const tls_record_layer *r, traffic *t);

/* Seals as much as fits, and takes it off `data`. Returns how many bytes it wrote, or 0 if the
 * session can send no more. */
size_t tls_record_seal(tls_record_layer *r, ferry_str *data, char *room, size_t size);

/* Ends the output with close_notify, or with the reason why the input is broken. Returns how many
 * bytes it wrote, which is 0 if the output has ended already. */
size_t tls_record_seal_alert(tls_record_layer *r, char room[TLS_RECORD_LEAST_ROOM]);

/* Opens records until the bytes or the input end, and keeps an unfinished one in `partial`. Returns
 * the length of their data. `plain` has room for the bytes and TLS_RECORD_CONTENT more. */
size_t tls_record_open(tls_record_layer *r, buffer *partial, ferry_str bytes, char *plain);

/* Seals one record with any content, into room for TLS_RECORD_OVERHEAD more. Returns its length, or
 * 0.
 */
size_t tls_record_seal_one(tls_record_layer *r, uint8_t type, ferry_str content, char *room);

void tls_record_wipe(tls_record_layer *r);
