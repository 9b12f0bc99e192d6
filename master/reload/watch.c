/* Watches folders and not files, because linkers and editors replace files. It uses inotify itself,
 * because libuv does not tell when a writer has closed a file. Each folder on the way to a file is
 * watched in its own parent, because a clean build or a switched link replaces it. */
#include "master/reload/watch.h"

#include "master/master.h"
#include "master/reload/request.h"
#include "shared/config/setting.h"
#include "shared/log/log.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SETTLE_MS = 100, WRITER_PATIENCE_MS = 5000 };
enum {
    FOLDER_EVENTS = IN_CREATE | IN_MOVED_TO,
    FILE_EVENTS = FOLDER_EVENTS | IN_MODIFY | IN_CLOSE_WRITE
};

typedef struct watched {
    char *path;
    int parent; /* its watch descriptor, or -1 while it is missing */
    bool is_folder, being_written;
} watched;

static int inotify = -1;
static uv_poll_t inotify_poll;
static uv_timer_t settle_timer;
static watched *files;
static size_t file_count;

static void watch_reload(uv_timer_t *timer) {
    for (size_t i = 0; i < file_count; i++) files[i].being_written = false;
    log_info("a watched file has changed");
    request_submit(MESSAGE_RELOAD, false, NULL);
    master_advance();
}

/* No close follows link(2) or truncate(2), which look like the start of a write. */
static void watch_settled(uv_timer_t *timer) {
    bool waits = false;
    for (size_t i = 0; i < file_count; i++) waits |= files[i].being_written;
    master_timer_start(&settle_timer, watch_reload, waits ? WRITER_PATIENCE_MS : 0);
}

/* A new link is whole at once, and a new file is not until its writer closes it. */
static bool event_begins_writing(uint32_t mask, const char *path) {
    struct stat status;
    if (!(mask & IN_CREATE)) return mask & IN_MODIFY;
    return lstat(path, &status) || (S_ISREG(status.st_mode) && status.st_nlink == 1);
}

static void watch_arm(watched *w) {
    char *parent = must_copy(w->path, (size_t)(basename(w->path) - w->path));
    w->parent = inotify_add_watch(inotify, parent,
                                  (w->is_folder ? FOLDER_EVENTS : FILE_EVENTS) | IN_MASK_ADD);
    if (w->parent < 0 && !w->is_folder && errno != ENOENT)
        log_warn("cannot watch %s: %s", parent, strerror(errno));
    free(parent);
}

/* Returns whether a watched file is in the new folder already. */
static bool watch_enter(const char *folder) {
    size_t length = strlen(folder);
    bool found = false;
    for (watched *w = files; w != files + file_count; w++) {
        if (strncmp(w->path, folder, length) != 0 || w->path[length] != '/') continue;
        watch_arm(w);
        w->being_written = false;
        found |= !w->is_folder && access(w->path, F_OK) == 0;
    }
    return found;
}

/* The kernel has dropped events, and any of them may have been a change or a close. */
static void watch_recover(void) {
    for (watched *w = files; w != files + file_count; w++) {
        watch_arm(w);
        w->being_written = false;
    }
    master_timer_start(&settle_timer, watch_settled, SETTLE_MS);
}

static void watch_note(const struct inotify_event *event) {
    if (event->mask & IN_Q_OVERFLOW) watch_recover();
    for (watched *w = files; w != files + file_count; w++) {
        if (w->parent != event->wd || !event->len || strcmp(basename(w->path), event->name) != 0)
            continue;
        if (w->is_folder && !watch_enter(w->path)) continue;
        w->being_written = !w->is_folder && event_begins_writing(event->mask, w->path);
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

static void watch_add_one(const char *path, size_t length) {
    for (size_t i = 0; i < file_count; i++)
        if (strncmp(files[i].path, path, length) == 0 && !files[i].path[length]) return;
    files = must_resize(files, (file_count + 1) * sizeof *files);
    files[file_count] = (watched){.path = must_copy(path, length), .is_folder = path[length] != 0};
    watch_arm(&files[file_count++]);
}

/* Outermost first, so that nothing is made unseen between two of the watches. */
static void watch_add(const char *path) {
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        watch_add_one(path, (size_t)(end - path));
    }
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
    if (c->outbound_ca) watch_path(c->outbound_ca);
    for (size_t i = 0; i < c->module_count; i++) watch_path(c->modules[i].path);
    for (size_t i = 0; i < c->listener_count; i++)
        for (const tls_list *each = tls_lists; each->name; each++) {
            const text_list *named = tls_list_of(&c->listeners[i].tls, each);
            for (size_t j = 0; each->paths && j < named->count; j++) watch_path(named->item[j]);
        }
}
