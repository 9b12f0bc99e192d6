/* The client's side of TLS, for a command that has nothing else to do meanwhile. */
#include "master/cli/dial_tls.h"

#include "master/cli/dial.h"
#include "shared/base/must.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

static SSL *dial_tls_new(const char *host, const char *ca, problem *p) {
    SSL_CTX *context = libssl.SSL_CTX_new(libssl.TLS_client_method());
    SSL *ssl = NULL;
    if (context && (ca ? libssl.SSL_CTX_load_verify_file(context, ca)
                       : libssl.SSL_CTX_set_default_verify_paths(context))) {
        libssl.SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
        ssl = libssl_client(context, host);
    }
    libssl.SSL_CTX_free(context);
    if (!ssl) {
        problem_set(p, "cannot use %s: %s", ca ? ca : "OpenSSL", libssl_reason(NULL));
        return NULL;
    }
    libssl.SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
    return ssl;
}

static int dial_tls_shake_hands(SSL *ssl, int socket, uint64_t deadline, problem *p) {
    for (int result; (result = libssl.SSL_do_handshake(ssl)) != 1;) {
        int error = libssl.SSL_get_error(ssl, result);
        if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
            return problem_set(p, "the TLS handshake failed: %s", libssl_reason(ssl));
        if (!dial_wait(socket, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline))
            return problem_set(p,
                               "the TLS handshake did not end in time; --timeout sets the limit");
    }
    return 0;
}

SSL *dial_tls_start(int socket, const char *host, const char *ca, uint64_t deadline, problem *p) {
    SSL *ssl = libssl_load(p) ? NULL : dial_tls_new(host, ca, p);
    if (!ssl) return NULL;
    signal(SIGPIPE, SIG_IGN);
    fcntl(socket, F_SETFL, O_NONBLOCK);
    MUST(libssl.SSL_set_fd(ssl, socket));
    if (!dial_tls_shake_hands(ssl, socket, deadline, p)) return ssl;
    libssl.SSL_free(ssl);
    return NULL;
}

static ssize_t dial_tls_outcome(SSL *ssl, int result, problem *p) {
    int error = libssl.SSL_get_error(ssl, result);
    if (result > 0 || error == SSL_ERROR_ZERO_RETURN) return MAX(result, 0);
    const char *why = libssl_reason(ssl);
    if (error == SSL_ERROR_SSL) problem_set(p, "TLS failed: %s", why);
    errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : EPIPE;
    return -1;
}

ssize_t dial_tls_send(SSL *ssl, ferry_str bytes) {
    int result = libssl.SSL_write(ssl, bytes.ptr, (int)MIN(bytes.len, INT_MAX));
    ssize_t sent = dial_tls_outcome(ssl, result, &(problem){""});
    if (!sent) errno = EPIPE;
    return sent ? sent : -1;
}

ssize_t dial_tls_receive(SSL *ssl, char *room, size_t size, problem *p) {
    return dial_tls_outcome(ssl, libssl.SSL_read(ssl, room, (int)size), p);
}

void dial_tls_close(SSL *ssl) {
    if (!ssl) return;
    libssl.SSL_shutdown(ssl);
    libssl.SSL_free(ssl);
}
