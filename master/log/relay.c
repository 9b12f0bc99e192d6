/* Copies the workers' lines to the log file, and keeps the master's own in order among them. */
#include "master/log/relay.h"

#include "master/master.h"
#include "master/supervise/generation.h"
#include "shared/base/text.h"
#include "shared/log/line.h"
#include "shared/log/log.h"
#include "shared/log/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { FILE_MODE = 0640 };

static char *path;
static int file = -1, ends[2] = {-1, -1};
static uv_poll_t pipe_poll;
static ferry_out held;

/* Each write to the pipe is whole lines, so what it holds at one moment is too. Copying just that
 * much also keeps a flood from trapping the master here. */
static void relay_copy(void) {
    char lines[LINE_BYTES];
    int waiting = 0;
    ioctl(ends[0], FIONREAD, &waiting);
    for (size_t left = (size_t)waiting, kept = 0; left;) {
        ssize_t length = read(ends[0], lines + kept, MIN(left, sizeof lines - kept));
        if (length <= 0) return;
        left -= (size_t)length;
        kept += (size_t)length;
        const char *last = memrchr(lines, '\n', kept);
        size_t whole = last ? (size_t)(last + 1 - lines) : kept;
        log_put((ferry_str){lines, whole});
        kept -= whole;
        memmove(lines, lines + whole, kept);
    }
}

static void relay_readable(uv_poll_t *poll, int status, int events) {
    relay_copy();
}

/* Whoever starts the server sees why it cannot start, without looking in the file. */
static void relay_write(ferry_level level, ferry_str text) {
    relay_copy();
    log_emit(level, text);
    if (level == FERRY_ERROR && !generation_current && !master.stopping)
        dprintf(STDERR_FILENO, "ferry: %.*s\n", (int)text.len, text.ptr);
}

static void held_release(void) {
    log_divert(file >= 0 ? relay_write : log_emit);
    for (ferry_in in = reader_over(ferry_out_bytes(&held)); reader_more(&in);) {
        ferry_level level = (ferry_level)ferry_get_u32(&in);
        log_emit(level, ferry_get_str(&in));
    }
    writer_free(&held);
    held = (ferry_out){0};
}

/* An error may be the master's last words. */
static void held_add(ferry_level level, ferry_str text) {
    if (level == FERRY_ERROR) {
        held_release();
        log_emit(level, text);
    } else {
        ferry_put_uint(&held, level);
        ferry_put_bin(&held, text);
    }
}

void relay_hold(void) {
    log_divert(held_add);
}

static int file_open(void) {
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, FILE_MODE);
}

static void relay_begin(const config *c) {
    log_configure("master", c, &master.counters);
    if (file >= 0) {
        sink_widen(ends[1]);
        sink_use(file);
        MUST(uv_poll_init(master.loop, &pipe_poll, ends[0]) == 0);
        uv_poll_start(&pipe_poll, UV_READABLE, relay_readable);
    }
    held_release();
}

int relay_start(const config *c, problem *p) {
    int failure = 0;
    if (c->log_file) {
        path = must_format("%s", c->log_file);
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) || (file = file_open()) < 0)
            failure = problem_errno(p, "cannot open the log file %s", path);
    }
    relay_begin(c);
    return failure;
}

void relay_stop(void) {
    held_release();
    if (file >= 0) relay_copy();
}

void relay_reopen(void) {
    if (file < 0) return;
    relay_copy();
    int fresh = file_open();
    if (fresh < 0) {
        log_error("cannot reopen the log file %s, so the old one stays in use: %s", path,
                  strerror(errno));
        return;
    }
    sink_use(fresh);
    close(file);
    file = fresh;
}

int relay_inlet(void) {
    return ends[1];
}

void relay_carry(carrier *c) {
    carry_string(c, &path);
    carry_fd(c, &file);
    carry_fd(c, &ends[0]);
    carry_fd(c, &ends[1]);
    if (carrier_is_reading(c)) relay_begin(generation_current->config);
}
