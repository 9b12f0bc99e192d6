/* Loads OpenSSL, and puts its failures into words. */
#include "shared/tls/libssl.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

libssl_functions libssl;

/* OpenSSL frees a connection with its traffic secrets still in it. */
static void free_wiped(void *memory, const char *file, int line) {
    if (memory) explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

int libssl_load(problem *p) {
    static bool loaded;
    if (loaded) return 0;
    void *library = dlopen(LIBRARY, RTLD_NOW);
#define LIBSSL_FIND(name) &&(libssl.name = dlsym(library, #name))
    loaded = library LIBSSL_FUNCTIONS(LIBSSL_FIND);
    if (!loaded) return problem_set(p, "TLS needs OpenSSL: %s", dlerror());
    libssl.CRYPTO_set_mem_functions(NULL, NULL, free_wiped);
    return 0;
}

const char *libssl_reason(const SSL *ssl) {
    long verdict = ssl ? libssl.SSL_get_verify_result(ssl) : X509_V_OK;
    unsigned long code = libssl.ERR_peek_error();
    libssl.ERR_clear_error();
    if (verdict != X509_V_OK) return libssl.X509_verify_cert_error_string(verdict);
    if (ERR_SYSTEM_ERROR(code)) return strerror(ERR_GET_REASON(code));
    const char *text = libssl.ERR_reason_error_string(code);
    return code && text ? text : ssl ? "the connection ended" : "OpenSSL gives no reason";
}

/* TLS 1.2 is held to forward secrecy and authenticated encryption, which TLS 1.3 always has. */
SSL_CTX *libssl_context(const SSL_METHOD *method, int oldest_version) {
    SSL_CTX *context = libssl.SSL_CTX_new(method);
    if (!context) return NULL;
    libssl.SSL_CTX_clear_options(context,
                                 SSL_OP_ENABLE_KTLS | SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3);
    libssl.SSL_CTX_set_options(context, SSL_OP_NO_COMPRESSION | SSL_OP_NO_RENEGOTIATION |
                                            SSL_OP_IGNORE_UNEXPECTED_EOF);
    libssl.SSL_CTX_set_read_ahead(context, false);
    if (libssl.SSL_CTX_set_min_proto_version(context, oldest_version) &&
        libssl.SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
        libssl.SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") &&
        libssl.SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384:"
                                                 "TLS_CHACHA20_POLY1305_SHA256:"
                                                 "TLS_AES_128_GCM_SHA256"))
        return context;
    libssl.SSL_CTX_free(context);
    return NULL;
}

SSL *libssl_client(SSL_CTX *context, const char *host) {
    libssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL *ssl = libssl.SSL_new(context);
    if (!ssl) return NULL;
    libssl.SSL_set_connect_state(ssl);
    if (libssl.X509_VERIFY_PARAM_set1_ip_asc(libssl.SSL_get0_param(ssl), host) ||
        (libssl.SSL_set1_host(ssl, host) && libssl.SSL_set_tlsext_host_name(ssl, host)))
        return ssl;
    libssl.SSL_free(ssl);
    return NULL;
}
