/* Loads OpenSSL, and puts its failures into words. */
#include "shared/tls/libssl.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

libssl_functions libssl;

int libssl_load(problem *p) {
    static bool loaded;
    if (loaded) return 0;
    void *library = dlopen(LIBRARY, RTLD_NOW);
#define LIBSSL_FIND(name) &&(libssl.name = dlsym(library, #name))
    loaded = library LIBSSL_FUNCTIONS(LIBSSL_FIND);
    return loaded ? 0 : problem_set(p, "TLS needs OpenSSL: %s", dlerror());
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
