/* Describes a session whose handshake is over. */
#include "worker/tls/details.h"

#include "shared/codec/writer.h"
#include "shared/tls/libssl.h"

#include <stdio.h>

static void put_bytes(ferry_out *out, const char *name, ferry_str value) {
    if (!value.len || memchr(value.ptr, 0, value.len)) return;
    ferry_append(out, (ferry_str){name, strlen(name) + 1});
    ferry_append(out, value);
    ferry_append(out, FERRY_STR("\0"));
}

static void put_text(ferry_out *out, const char *name, const char *value) {
    if (value) put_bytes(out, name, ferry_cstr(value));
}

/* As RFC 2253 writes it, with UTF-8 left unescaped. */
static void put_name(ferry_out *out, const char *name, const X509_NAME *value) {
    BIO *text = libssl.BIO_new(libssl.BIO_s_mem());
    if (text &&
        libssl.X509_NAME_print_ex(text, value, 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB) >= 0) {
        char *start;
        long length = libssl.BIO_get_mem_data(text, &start);
        put_bytes(out, name, (ferry_str){start, (size_t)length});
    } else {
        writer_fail(out, FERRY_ENOMEM);
    }
    libssl.BIO_free(text);
}

static void put_client(ferry_out *out, const X509 *client) {
    put_name(out, "client_subject", libssl.X509_get_subject_name(client));
    put_name(out, "client_issuer", libssl.X509_get_issuer_name(client));
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};
    char hex[2 * sizeof digest + 1];
    if (!libssl.X509_digest(client, libssl.EVP_sha256(), digest, NULL))
        writer_fail(out, FERRY_ENOMEM);
    for (size_t i = 0; i < sizeof digest; i++) snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    put_text(out, "client_fingerprint", hex);
}

int details_write(SSL *ssl, buffer *into) {
    ferry_out out = {.bytes = *into};
    put_text(&out, "version", libssl.SSL_get_version(ssl));
    put_text(&out, "cipher", libssl.SSL_CIPHER_standard_name(libssl.SSL_get_current_cipher(ssl)));
    put_text(&out, "server_name", libssl.SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
    put_text(&out, "resumed", libssl.SSL_session_reused(ssl) ? "yes" : "no");
    const uint8_t *protocol;
    unsigned length;
    libssl.SSL_get0_alpn_selected(ssl, &protocol, &length);
    put_bytes(&out, "alpn", (ferry_str){(const char *)protocol, length});
    const X509 *client = libssl.SSL_get0_peer_certificate(ssl);
    if (client && libssl.SSL_is_server(ssl)) put_client(&out, client);
    ferry_append(&out, FERRY_STR("\0"));
    *into = out.bytes;
    return out.error;
}

static const char *after(const char *text) {
    return text + strlen(text) + 1;
}

size_t details_length(const char *details) {
    const char *at = details;
    while (*at) at = after(after(at));
    return (size_t)(after(at) - details);
}

const char *details_find(const char *details, const char *name) {
    for (const char *at = details; *at; at = after(after(at)))
        if (strcmp(at, name) == 0) return after(at);
    return NULL;
}
