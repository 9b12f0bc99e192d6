/* Names places in messages, and resolves paths from them. */
#include "master/config/place.h"

#include "shared/base/must.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *place_name(place at) {
    return at.line ? must_format("%s:%zu", at.source, at.line) : must_format("%s", at.source);
}

int place_fail(place at, problem *p, const char *format, ...) {
    char text[sizeof p->text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *name = place_name(at);
    problem_set(p, "%s: %s", name, text);
    free(name);
    return FERRY_EFAILED;
}

/* Drops "." and doubled slashes. ".." stays, as its meaning depends on symbolic links. */
static char *path_tidy(char *path) {
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (from[0] == '/' && from[1] == '.' && from[2] == '/')
            from++;
        else if (from[0] != '/' || from[1] != '/')
            *to++ = *from;
    }
    *to = '\0';
    return path;
}

char *place_path(place at, const char *path, problem *p) {
    if (!path[0]) {
        place_fail(at, p, "the path is empty");
        return NULL;
    }
    if (path[0] == '/') return path_tidy(must_format("%s", path));

    const char *file = at.line ? at.source : "", *slash = strrchr(file, '/');
    char working[PATH_MAX] = "";
    if (file[0] != '/' && !getcwd(working, sizeof working)) {
        problem_errno(p, "cannot find the working directory, which \"%s\" is relative to", path);
        return NULL;
    }
    return path_tidy(
        must_format("%s/%.*s/%s", working, slash ? (int)(slash - file) : 0, file, path));
}
