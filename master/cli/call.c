/* A MessagePack-RPC client that makes one call. */
#include "master/cli/call.h"

#include "master/cli/dial.h"
#include "master/cli/dial_tls.h"
#include "master/cli/json.h"
#include "master/config/url.h"
#include "shared/base/clock.h"
#include "shared/codec/reader.h"
#include "shared/codec/scan.h"
#include "shared/codec/writer.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { RPC_REQUEST, RPC_RESPONSE, RPC_NOTIFICATION };
enum { CALL_ID = 1, DEFAULT_TIMEOUT = 60000, READ_BYTES = 65536, REPLY_MOST = 1 << 30 };

typedef struct call {
    listener_config peer;
    uint64_t timeout;
    const char *ca;
    SSL *ssl;          /* NULL without TLS */
    ferry_out request; /* what is not yet sent */
    buffer input;
    scan scan; /* of the first message in the input */
    enum { CALL_WAITING, CALL_SUCCEEDED, CALL_FAILED } state;
    problem *problem;
} call;

enum { CALL_FLAG_TIMEOUT, CALL_FLAG_CA };

const flag *call_flags(void) {
    static const flag flags[] = {
        [CALL_FLAG_TIMEOUT] = {"--timeout", "TIME",
                               "How long to wait (default: 1m; 0 for no limit)", NULL},
        [CALL_FLAG_CA] = {"--ca", "FILE",
                          "The authorities to trust for TLS (default: the system's)", NULL},
        {0}};
    return flags;
}

static int read_words(call *c, char *const *words, const char **url, const char **method,
                      ferry_out *args) {
    flag_reader r = {.words = words, .known = call_flags(), .takes_operands = true};
    int status;
    while ((status = flags_next(&r, c->problem)) > 0) {
        problem cause = {""};
        if (r.flag == &r.known[CALL_FLAG_CA]) {
            c->ca = r.value;
        } else if (r.flag) {
            if (command_parse_timeout(r.value, &c->timeout, c->problem)) return FERRY_EFAILED;
        } else if (!*method) {
            *(*url ? method : url) = r.value;
        } else if (json_pack(args, r.value, &cause)) {
            return problem_set(c->problem, "argument %u %s", args->values + 1, cause.text);
        }
    }
    if (status || *method) return status;
    return problem_set(c->problem, "call needs a URL and a method, as in "
                                   "\"ferry call rpc://127.0.0.1:7000 add 1 2\"");
}

static int call_prepare(call *c, char *const *words) {
    const char *url = NULL, *method = NULL;
    ferry_out args = {0};
    int failed = read_words(c, words, &url, &method, &args) ||
                 url_parse(&c->peer, url, (place){"call", 0}, c->problem);
    if (!failed && c->ca && !c->peer.tls.enabled)
        failed = problem_set(c->problem, "--ca needs a URL with TLS, such as rpc+tls://...");
    ferry_put_array(&c->request, 4);
    ferry_put_uint(&c->request, RPC_REQUEST);
    ferry_put_uint(&c->request, CALL_ID);
    writer_put_string(&c->request, method);
    ferry_put_array(&c->request, args.values);
    if (args.values) writer_put_packed(&c->request, ferry_out_bytes(&args), args.values);
    if (args.error || c->request.error) failed = problem_set(c->problem, "out of memory");
    writer_free(&args);
    return failed;
}

static void call_fail(call *c, const char *what) {
    problem_set(c->problem, "%s %s", c->peer.url, what);
    c->state = CALL_FAILED;
}

static void call_print_error(call *c, ferry_in *in) {
    fputs("ferry: ", stderr);
    if (ferry_peek(in) == FERRY_STRING || ferry_peek(in) == FERRY_BINARY)
        json_print_text(stderr, ferry_get_str(in));
    else
        json_print(stderr, in);
    fputc('\n', stderr);
    c->state = CALL_FAILED;
}

/* Any response is the one: there is no other call, and a server that refuses a request may not have
 * read its id. */
static void call_take_message(call *c, ferry_str message) {
    ferry_in in = reader_over(message);
    uint32_t fields = ferry_get_array(&in), kind = ferry_get_u32(&in);
    if (ferry_in_error(&in) || kind > RPC_NOTIFICATION ||
        fields != (kind == RPC_NOTIFICATION ? 3 : 4)) {
        call_fail(c, "does not speak MessagePack-RPC");
        return;
    }
    if (kind != RPC_RESPONSE) return;
    if (scan_depth(in.at, reader_rest(&in).len) > SCAN_DEEPEST) {
        call_fail(c, "sent a reply that nests too deep");
        return;
    }
    ferry_get_packed(&in);
    if (ferry_peek(&in) != FERRY_NIL) {
        call_print_error(c, &in);
        return;
    }
    ferry_get_nil(&in);
    json_print(stdout, &in);
    putchar('\n');
    c->state = CALL_SUCCEEDED;
    if (ferry_end(&in)) call_fail(c, "sent a reply too large to print");
}

static void call_take_messages(call *c) {
    while (c->state == CALL_WAITING) {
        ferry_str input = buffer_bytes(&c->input);
        int status = scan_continue(&c->scan, (const uint8_t *)input.ptr, input.len, REPLY_MOST);
        if (status == FERRY_ETOOBIG) call_fail(c, "sent a message larger than 1GiB");
        if (status == FERRY_EPROTOCOL) call_fail(c, "does not speak MessagePack-RPC");
        if (status) return;
        call_take_message(c, (ferry_str){input.ptr, c->scan.offset});
        buffer_consume(&c->input, c->scan.offset);
        c->scan = (scan){.owed = 1};
    }
}

static void call_receive(call *c, int socket) {
    char *room = buffer_reserve(&c->input, READ_BYTES);
    if (!room) {
        call_fail(c, "sent a message that does not fit in memory");
        return;
    }
    ssize_t got = c->ssl ? dial_tls_receive(c->ssl, room, READ_BYTES, c->problem)
                         : recv(socket, room, READ_BYTES, MSG_DONTWAIT);
    if (got > 0) {
        buffer_commit(&c->input, (size_t)got);
        call_take_messages(c);
    } else if (!got || (errno != EAGAIN && errno != EINTR)) {
        call_fail(c, "closed the connection without replying");
    }
}

/* After a failure the rest is dropped: the server's refusal may be waiting to be read. */
static void call_send(call *c, int socket) {
    ferry_str unsent = buffer_bytes(&c->request.bytes);
    ssize_t sent = c->ssl ? dial_tls_send(c->ssl, unsent)
                          : send(socket, unsent.ptr, unsent.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
    buffer_consume(&c->request.bytes, sent < 0 ? unsent.len : (size_t)sent);
}

static void call_secure(call *c, int socket, uint64_t deadline) {
    char *host = url_host(&c->peer);
    if (!(c->ssl = dial_tls_start(socket, host, c->ca, deadline, c->problem)))
        c->state = CALL_FAILED;
    free(host);
}

static int call_perform(call *c) {
    uint64_t deadline = c->timeout ? clock_ms() + c->timeout : 0;
    int socket = dial(&c->peer.address, c->peer.address_length, SOCK_STREAM, c->timeout);
    if (socket < 0) {
        problem_errno(c->problem, "cannot connect to %s", c->peer.url);
        return EXIT_FAILURE;
    }
    if (c->peer.tls.enabled) call_secure(c, socket, deadline);
    while (c->state == CALL_WAITING) {
        short wanted = buffer_length(&c->request.bytes) ? POLLIN | POLLOUT : POLLIN;
        int ready = dial_wait(socket, wanted, deadline);
        if (!ready) call_fail(c, "did not reply in time; --timeout sets the limit");
        if (ready & POLLOUT) call_send(c, socket);
        if (ready & ~POLLOUT) call_receive(c, socket);
    }
    dial_tls_close(c->ssl);
    close(socket);
    return c->state == CALL_SUCCEEDED ? EXIT_SUCCESS : EXIT_FAILURE;
}

int call_run(invocation *called) {
    call c = {.timeout = DEFAULT_TIMEOUT, .scan.owed = 1, .problem = &called->problem};
    int status = call_prepare(&c, called->words) ? EXIT_USAGE : call_perform(&c);
    listener_config_fini(&c.peer);
    writer_free(&c.request);
    buffer_free(&c.input);
    return status;
}
