/* Shakes hands with a server, whose certificate must be trusted and must be for the host. */
#include "worker/tls/approach.h"

#include "shared/ipc/descriptor.h"
#include "shared/tls/pem.h"
#include "shared/tls/plaintext.h"
#include "worker/loop/wheel.h"
#include "worker/self.h"
#include "worker/tls/details.h"
#include "worker/tls/relay.h"

#include <stdlib.h>

typedef struct approach {
    list link;
    relay *relay;
    SSL *ssl; /* the relay's */
    int plaintext;
    timer deadline;
} approach;

static list approaches = LIST_INIT(approaches);
static buffer authorities;
static SSL_CTX *context; /* made at first use: the system's authorities take long to read */
static uint64_t close_timeout;

void approach_trust(const config *c, ferry_str pem) {
    libssl.SSL_CTX_free(context);
    context = NULL;
    close_timeout = c->limits.close_timeout;
    buffer_free(&authorities);
    MUST(buffer_append(&authorities, pem.ptr, pem.len) == 0);
}

static void context_make(void) {
    if (!(context = libssl.SSL_CTX_new(libssl.TLS_client_method()))) return;
    libssl.SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    libssl.SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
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

static void approach_free(approach *a) {
    timer_stop(&a->deadline);
    list_remove(&a->link);
    free(a);
}

static void approach_fail(approach *a, const char *why) {
    plaintext_refuse(a->plaintext, why);
    fd_close(&a->plaintext);
    libssl.ERR_clear_error();
    if (a->relay) relay_dismiss(a->relay);
    approach_free(a);
}

static void approach_expire(timer *t) {
    approach_fail(CONTAINER_OF(t, approach, deadline), "it took longer than connect_timeout");
}

static void approach_succeed(approach *a) {
    buffer details = {0};
    if (details_write(a->ssl, &details) ||
        send(a->plaintext, details.data, buffer_length(&details), MSG_NOSIGNAL) < 0) {
        approach_fail(a, "the session could not be handed over");
    } else {
        relay_join(a->relay, a->plaintext, close_timeout);
        approach_free(a);
    }
    buffer_free(&details);
}

static void approach_continue(void *owner) {
    approach *a = owner;
    int result = libssl.SSL_do_handshake(a->ssl);
    int error = libssl.SSL_get_error(a->ssl, result);
    if (result == 1)
        approach_succeed(a);
    else if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        relay_wait(a->relay, error == SSL_ERROR_WANT_READ ? UV_READABLE : UV_WRITABLE);
    else
        approach_fail(a, libssl_reason(a->ssl));
}

void approach_start(int socket, int plaintext, const char *host, uint64_t deadline) {
    if (!context) context_make();
    approach *a = must_alloc(sizeof *a);
    *a = (approach){.plaintext = plaintext, .deadline.fire = approach_expire};
    list_append(&approaches, &a->link);
    timer_start(&a->deadline, deadline);
    a->ssl = context ? libssl_client(context, host) : NULL;
    if ((a->relay = relay_new(socket, a->ssl, approach_continue, a)))
        approach_continue(a);
    else
        approach_fail(a, "OpenSSL could not start a session");
}

void approach_drop_all(void) {
    LIST_EACH(approach, a, &approaches, link) approach_fail(a, "the TLS worker is stopping");
}
