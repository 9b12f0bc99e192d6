/* Keeps OpenSSL's context for the client's side of handshakes. */
#include "worker/tls/trust.h"

#include "shared/base/buffer.h"
#include "shared/tls/pem.h"

static buffer authorities;
static SSL_CTX *context; /* made at first use: the system's authorities take long to read */

void trust_set(ferry_str pem) {
    libssl.SSL_CTX_free(context);
    context = NULL;
    buffer_free(&authorities);
    MUST(buffer_append(&authorities, pem.ptr, pem.len) == 0);
}

static void context_make(void) {
    if (!(context = libssl_context(libssl.TLS_client_method(), TLS1_2_VERSION))) return;
    if (!buffer_length(&authorities)) {
        libssl.SSL_CTX_set_default_verify_paths(context);
        return;
    }
    STACK_OF(X509) *all = pem_read_certificates(buffer_bytes(&authorities), "", &(problem){""});
    for (int i = 0; i < libssl.OPENSSL_sk_num((OPENSSL_STACK *)all); i++)
        libssl.X509_STORE_add_cert(libssl.SSL_CTX_get_cert_store(context),
                                   libssl.OPENSSL_sk_value((OPENSSL_STACK *)all, i));
    pem_free_certificates(all);
}

SSL *trust_connect(const char *host) {
    if (!context) context_make();
    return context ? libssl_client(context, host) : NULL;
}
