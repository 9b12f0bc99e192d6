/* A TCP proxy. Each client owns its connection to the upstream, so the pair moves as one. Both
 * sides run the same hooks and keep no state: each passes on its bytes and its end, and reads only
 * while the other can be written. */
#include <ferry.h>
#include <stdio.h>
#include <string.h>

#define UPSTREAM "proxy-upstream"

/* How long a pair must be silent before a graceful stop closes it. */
enum { STOP_SILENCE_MS = 1000, MOST_ROUTES = 256, URL_BYTES = 600 };

static char urls[MOST_ROUTES][URL_BYTES];
static size_t route_count;

static ferry_ctx *other_side(ferry_ctx *ctx) {
    return ferry_handler_arg(ctx) ? ferry_outbound(ctx, UPSTREAM) : ferry_owner(ctx);
}

static int side_read(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_write_msg(other_side(ctx), msg); /* if that side has gone, its `close` ends this one */
    return 0;
}

static int side_writable(ferry_ctx *ctx, bool writable) {
    (writable ? ferry_resume : ferry_pause)(other_side(ctx));
    return 0;
}

static int side_eof(ferry_ctx *ctx) {
    ferry_shutdown(other_side(ctx));
    return 0;
}

/* If this side's stream never ended, the other must not take what it has had for the whole. */
static void side_close(ferry_ctx *ctx) {
    ferry_ctx *other = other_side(ctx);
    (ferry_is_open(other) ? ferry_abort : ferry_close)(other);
}

static int client_open(ferry_ctx *ctx) {
    ferry_set_duplex(ctx);
    ferry_connect(ctx, UPSTREAM, ferry_handler_arg(ctx));
    if (!ferry_outbound(ctx, UPSTREAM)) ferry_abort(ctx);
    return 0;
}

static int client_stop(ferry_ctx *ctx) {
    ferry_set_idle_timeout(ctx, STOP_SILENCE_MS);
    return 0;
}

static int route_add(ferry_module *m, const char *pipeline, const char *upstream) {
    if (route_count == MOST_ROUTES) return ferry_module_fail(m, "it can have 256 routes at most");
    if (!pipeline || !upstream)
        return ferry_module_fail(m, "each of \"routes\" needs a \"pipeline\" and an \"upstream\"");
    if (strncmp(upstream, "tcp://", 6) != 0 && strncmp(upstream, "tcp+", 4) != 0)
        return ferry_module_fail(
            m, "an upstream is tcp://HOST:PORT, tcp+tls://HOST:PORT or tcp+unix://PATH");
    ferry_check_url(m, upstream);
    char *url = urls[route_count++];
    snprintf(url, URL_BYTES, UPSTREAM "%s", upstream + strlen("tcp"));
    FERRY_HANDLER(m, pipeline, .arg = url, .open = client_open, .stop = client_stop,
                  .read = side_read, .writable = side_writable, .eof = side_eof,
                  .close = side_close);
    return ferry_pipeline(m, pipeline, pipeline);
}

static const char *route_setting(ferry_module *m, size_t index, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "routes.%zu.%s", index, name);
    return ferry_setting(m, key, NULL);
}

FERRY_MODULE(m) {
    route_count = 0;
    const char *upstream = ferry_setting(m, "upstream", NULL);
    int failed = upstream ? route_add(m, "proxy", upstream) : 0;
    for (size_t i = 0; !failed; i++) {
        const char *pipeline = route_setting(m, i, "pipeline");
        upstream = route_setting(m, i, "upstream");
        if (!pipeline && !upstream) break;
        failed = route_add(m, pipeline, upstream);
    }
    if (!route_count) ferry_module_fail(m, "it needs the setting \"upstream\", or \"routes\"");
    FERRY_HANDLER(m, UPSTREAM, .read = side_read, .writable = side_writable, .eof = side_eof,
                  .close = side_close);
    return ferry_pipeline(m, UPSTREAM, UPSTREAM);
}
