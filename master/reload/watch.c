/* Watches folders and not files, because linkers and editors replace files. It uses inotify itself,
 * because libuv does not tell when a writer has closed a file. */
#include "master/reload/watch.h"

#include "master/master.h"
#include "master/reload/reload.h"
#include "shared/config/setting.h"
#include "shared/log/log.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SETTLE_MS = 100, EVENTS = IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO };

typedef struct watched {
    char *path;
    int folder;
    bool being_written;
} watched;

static int inotify = -1;
static uv_poll_t inotify_poll;
static uv_timer_t settle_timer;
static watched *files;
static size_t file_count;

static void watch_settled(uv_timer_t *timer) {
    for (size_t i = 0; i < file_count; i++)
        if (files[i].being_written) return;
    log_info("a watched file has changed");
    reload_request(MESSAGE_RELOAD, false, NULL);
    master_advance();
}

/* A new link is whole at once, and a new file is not until its writer closes it. */
static bool event_begins_writing(uint32_t mask, const char *path) {
    struct stat status;
    if (!(mask & IN_CREATE)) return mask & IN_MODIFY;
    return lstat(path, &status) || (S_ISREG(status.st_mode) && status.st_nlink == 1);
}

static void watch_note(const struct inotify_event *event) {
    for (watched *w = files; w != files + file_count; w++) {
        if (w->folder != event->wd || !event->len || strcmp(basename(w->path), event->name) != 0)
            continue;
        w->being_written = event_begins_writing(event->mask, w->path);
        master_timer_start(&settle_timer, watch_settled, SETTLE_MS);
    }
}

static void watch_read(uv_poll_t *poll, int status, int events) {
    alignas(struct inotify_event) char bytes[8192];
    ssize_t length = read(inotify, bytes, sizeof bytes);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(bytes + at);
        watch_note(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

static void watch_add(const char *path) {
    for (size_t i = 0; i < file_count; i++)
        if (strcmp(files[i].path, path) == 0) return;
    char *folder = must_copy(path, (size_t)(basename(path) - path));
    int descriptor = inotify_add_watch(inotify, folder, EVENTS);
    if (descriptor < 0) log_warn("cannot watch %s: %s", folder, strerror(errno));
    free(folder);
    files = must_resize(files, (file_count + 1) * sizeof *files);
    files[file_count++] = (watched){must_copy(path, strlen(path)), descriptor, false};
}

/* A link's target is watched too. */
static void watch_path(const char *path) {
    char *target = realpath(path, NULL);
    watch_add(path);
    if (target) watch_add(target);
    free(target);
}

void watch_follow(const config *c) {
    while (file_count) free(files[--file_count].path);
    if (!c->watch) return;
    if (inotify < 0) {
        if ((inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0) {
            log_warn("cannot watch files: %s", strerror(errno));
            return;
        }
        uv_poll_init(master.loop, &inotify_poll, inotify);
        uv_poll_start(&inotify_poll, UV_READABLE, watch_read);
    }
    if (c->file) watch_path(c->file);
    for (size_t i = 0; i < c->module_count; i++) watch_path(c->modules[i].path);
    for (size_t i = 0; i < c->listener_count; i++)
        for (const tls_list *each = tls_lists; each->name; each++) {
            const text_list *named = tls_list_of(&c->listeners[i].tls, each);
            for (size_t j = 0; each->paths && j < named->count; j++) watch_path(named->item[j]);
        }
}
