/* Learns the keys and sequence numbers through OpenSSL's callbacks. OpenSSL does not read ahead, so
 * whatever follows the handshake is still in the socket. */
#include "worker/tls/capture.h"

#include <sys/param.h>

enum { APP_DATA = 0 }; /* the index that OpenSSL keeps for the application */
enum { SALT = CIPHER_NONCE - TLS_RECORD_EXPLICIT_NONCE };

/* A line is a label, the client's random and a secret, with spaces between them. */
static void capture_secret(const SSL *ssl, const char *line) {
    static const char client[] = "CLIENT_TRAFFIC_SECRET_0 ", server[] = "SERVER_TRAFFIC_SECRET_0 ";
    capture *c = libssl.SSL_get_ex_data(ssl, APP_DATA);
    bool clients = strncmp(line, client, strlen(client)) == 0;
    if (!clients && strncmp(line, server, strlen(server)) != 0) return;
    bool ours = clients == c->records.client;
    traffic *t = ours ? &c->records.out : &c->records.in;
    size_t length;
    if (libssl.OPENSSL_hexstr2buf_ex(t->secret, sizeof t->secret, &length, strrchr(line, ' ') + 1,
                                     0))
        *(ours ? &c->secret_out : &c->secret_in) = (uint8_t)length;
}

/* A direction's last keys start after its ChangeCipherSpec, or in TLS 1.3 after its Finished. What
 * follows under them is TLS 1.2's Finished, or TLS 1.3's tickets. */
static void capture_count(int sent, int version, int kind, const void *bytes, size_t length,
                          SSL *ssl, void *arg) {
    capture *c = libssl.SSL_get_ex_data(ssl, APP_DATA);
    traffic *t = sent ? &c->records.out : &c->records.in;
    uint8_t type = length ? *(const uint8_t *)bytes : 0;
    if (kind == SSL3_RT_HEADER)
        t->sequence = type == TLS_RECORD_CHANGE_CIPHER ? 0 : t->sequence + 1;
    if (kind == SSL3_RT_HANDSHAKE && type == SSL3_MT_FINISHED && version == TLS1_3_VERSION)
        t->sequence = 0;
}

/* NOLINTBEGIN(readability-non-const-parameter): the type is OpenSSL's */
static long capture_sent(BIO *bio, int operation, const char *bytes, size_t length, int unused,
                         long unused_too, int result, size_t *done) {
    if (operation != (BIO_CB_WRITE | BIO_CB_RETURN) || result <= 0) return result;
    uint8_t *last = ((capture *)libssl.BIO_get_callback_arg(bio))->last_sent;
    size_t fresh = MIN(*done, CAPTURE_FINISHED), kept = CAPTURE_FINISHED - fresh;
    memmove(last, last + fresh, kept);
    memcpy(last + kept, bytes + *done - fresh, fresh);
    return result;
}
/* NOLINTEND(readability-non-const-parameter) */

void capture_start(capture *c, SSL *ssl) {
    c->records.client = !libssl.SSL_is_server(ssl);
    MUST(libssl.SSL_set_ex_data(ssl, APP_DATA, c));
    libssl.SSL_CTX_set_keylog_callback(libssl.SSL_get_SSL_CTX(ssl), capture_secret);
    libssl.SSL_set_msg_callback(ssl, capture_count);
    libssl.BIO_set_callback_arg(libssl.SSL_get_wbio(ssl), (char *)c);
    libssl.BIO_set_callback_ex(libssl.SSL_get_wbio(ssl), capture_sent);
}

/* RFC 5246, 6.3: the client's key, the server's, and then their ivs. */
static bool capture_expand(tls_record_layer *r, const SSL *ssl) {
    struct {
        char label[sizeof "key expansion" - 1];
        uint8_t server[SSL3_RANDOM_SIZE], client[SSL3_RANDOM_SIZE];
    } seed;
    memcpy(seed.label, "key expansion", sizeof seed.label);
    libssl.SSL_get_server_random(ssl, seed.server, sizeof seed.server);
    libssl.SSL_get_client_random(ssl, seed.client, sizeof seed.client);
    uint8_t master[SSL3_MASTER_SECRET_SIZE], block[2 * (CIPHER_KEY + CIPHER_NONCE)] = {0};
    size_t key = cipher_key_length(r->cipher), iv = CIPHER_NONCE - tls_record_explicit_nonce(r);
    bool derived = libssl.SSL_SESSION_get_master_key(libssl.SSL_get_session(ssl), master,
                                                     sizeof master) == sizeof master &&
                   cipher_prf(r->cipher, (ferry_str){(char *)master, sizeof master},
                              (ferry_str){(char *)&seed, sizeof seed}, block, 2 * (key + iv));
    for (size_t side = 0; side < 2; side++) {
        traffic *t = r->client == !side ? &r->out : &r->in;
        memcpy(t->key, block + side * key, key);
        memcpy(t->iv, block + 2 * key + side * iv, iv);
    }
    explicit_bzero(master, sizeof master);
    explicit_bzero(block, sizeof block);
    return derived;
}

/* With AES the sender picks the end of each nonce, and OpenSSL has picked one for its Finished,
 * which is record 0. Starting from that one, no later record can meet it. */
static bool capture_nonce(capture *c) {
    static const uint8_t header[] = {TLS_RECORD_HANDSHAKE, 3, 3, 0,
                                     CAPTURE_FINISHED - TLS_RECORD_HEADER};
    if (!tls_record_explicit_nonce(&c->records)) return true;
    memcpy(c->records.out.iv + SALT, c->last_sent + sizeof header, TLS_RECORD_EXPLICIT_NONCE);
    return c->records.out.sequence == 1 && memcmp(c->last_sent, header, sizeof header) == 0;
}

static cipher cipher_agreed(const SSL *ssl) {
    switch (libssl.SSL_CIPHER_get_cipher_nid(libssl.SSL_get_current_cipher(ssl))) {
    case NID_aes_128_gcm:
        return CIPHER_AES_128;
    case NID_aes_256_gcm:
        return CIPHER_AES_256;
    case NID_chacha20_poly1305:
        return CIPHER_CHACHA;
    default:
        return CIPHER_NONE;
    }
}

bool capture_finish(capture *c, SSL *ssl) {
    tls_record_layer *r = &c->records;
    r->cipher = (uint8_t)cipher_agreed(ssl);
    r->tls13 = libssl.SSL_version(ssl) == TLS1_3_VERSION;
    uint8_t code = libssl.SSL_SESSION_get_max_fragment_length(libssl.SSL_get_session(ssl));
    bool limited =
        code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
    r->fragment = limited ? (uint16_t)(256 << code) : TLS_RECORD_CONTENT;
    if (r->cipher == CIPHER_NONE || libssl.SSL_has_pending(ssl)) return false;
    if (!r->tls13) return capture_expand(r, ssl) && capture_nonce(c);
    size_t length = cipher_secret_length(r->cipher);
    return c->secret_in == length && c->secret_out == length && tls_record_derive(r, &r->in) &&
           tls_record_derive(r, &r->out);
}
