/* The admin listener's three pages. Only the request line matters, and every response closes its
 * connection, so headers and bodies are never interpreted. */
#include "master/admin/page.h"

#include "master/admin/vitals.h"
#include "shared/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

enum { PIECE_BYTES = 32 * 1024 };

static void page_append(page *p, ferry_str bytes) {
    p->broken |= buffer_append(&p->output, bytes.ptr, bytes.len) != 0;
}

static void page_append_owned(page *p, char *text) {
    page_append(p, text_from(text));
    free(text);
}

static void page_say(page *p, const char *status, const char *line, bool with_body) {
    page_append_owned(p, must_format("HTTP/1.1 %s\r\nConnection: close\r\nAllow: GET, HEAD\r\n"
                                     "Content-Type: text/plain\r\nContent-Length: %zu\r\n\r\n",
                                     status, strlen(line) + 1));
    if (with_body) page_append_owned(p, must_format("%s\n", line));
}

static void page_begin_metrics(page *p, bool with_body) {
    page_append(p, FERRY_STR("HTTP/1.1 200 OK\r\nConnection: close\r\n"
                             "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"));
    page_append(p, text_from(p->chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"));
    if (with_body) p->rest = scrape_new();
}

static void page_route(page *p, const char *method, const char *path) {
    bool get = !strcmp(method, "GET");
    const char *obstacle = vitals_obstacle();
    if (!get && strcmp(method, "HEAD") != 0)
        page_say(p, "405 Method Not Allowed", "method not allowed", true);
    else if (!strcmp(path, "/metrics"))
        page_begin_metrics(p, get);
    else if (!strcmp(path, "/healthz"))
        page_say(p, "200 OK", "ok", get);
    else if (!strcmp(path, "/readyz"))
        page_say(p, obstacle ? "503 Service Unavailable" : "200 OK", obstacle ? obstacle : "ready",
                 get);
    else
        page_say(p, "404 Not Found", "not found; there are /metrics, /healthz and /readyz", get);
}

bool page_answer(page *p, ferry_str request) {
    size_t length = MIN(request.len, PAGE_LONGEST_HEAD);
    if (!memmem(request.ptr, length, "\n\r\n", 3) && !memmem(request.ptr, length, "\n\n", 2)) {
        if (length < PAGE_LONGEST_HEAD) return false;
        page_say(p, "431 Request Header Fields Too Large", "the head is too large", true);
        return true;
    }
    char *line = must_copy(request.ptr, length), *rest = line;
    line[strcspn(line, "\r\n")] = 0;
    char *method = strsep(&rest, " "), *target = strsep(&rest, " ");
    p->chunked = rest && !strcmp(rest, "HTTP/1.1");
    if (p->chunked || (rest && !strcmp(rest, "HTTP/1.0")))
        page_route(p, method, strsep(&target, "?"));
    else
        page_say(p, "400 Bad Request", "this is not an HTTP/1 request", true);
    free(line);
    return true;
}

void page_continue(page *p) {
    char *piece = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&piece, &length);
    bool more = out;
    while (more && ftell(out) < PIECE_BYTES) more = scrape_continue(p->rest, out);
    p->broken |= !out || fclose(out);
    if (length && !p->broken) {
        if (p->chunked) page_append_owned(p, must_format("%zx\r\n", length));
        page_append(p, (ferry_str){piece, length});
        if (p->chunked) page_append(p, FERRY_STR("\r\n"));
    }
    free(piece);
    if (more) return;
    if (p->chunked) page_append(p, FERRY_STR("0\r\n\r\n"));
    scrape_free(p->rest);
    p->rest = NULL;
}

void page_fini(page *p) {
    buffer_free(&p->output);
    scrape_free(p->rest);
}
