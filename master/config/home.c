/* Finds ferry's own files from the executable's path, so that an installed tree can be moved. */
#include "master/config/home.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static void drop_last_part(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) *slash = '\0';
}

/* A build has `modules` beside the executable, and an installed executable is in PREFIX/bin. */
static char *home_find(const char **modules, problem *p) {
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) {
        problem_errno(p, "cannot read /proc/self/exe");
        return NULL;
    }
    drop_last_part(path);
    char *beside = must_format("%s/modules", path);
    bool installed = access(beside, F_OK) != 0;
    free(beside);
    if (installed) drop_last_part(path);
    *modules = installed ? "lib/ferry/modules" : "modules";
    return must_format("%s", path);
}

char *home_folder(problem *p) {
    const char *modules;
    return home_find(&modules, p);
}

bool home_is_module_name(const char *text) {
    return text[0] && !strpbrk(text, "/.");
}

static void suggest_module(const char *folder, const char *name, problem *p) {
    struct dirent **files = NULL;
    suggestion near = {.word = name};
    int count = scandir(folder, &files, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        *strchrnul(files[i]->d_name, '.') = '\0';
        if (files[i]->d_name[0]) suggestion_offer(&near, files[i]->d_name);
    }
    problem_suggest(p, near.best);
    for (int i = 0; i < count; i++) free(files[i]);
    free(files);
}

char *home_module(place at, const char *name, problem *p) {
    const char *modules;
    char *home = home_find(&modules, p);
    if (!home) return NULL;
    char *folder = must_format("%s/%s", home, modules);
    char *path = must_format("%s/%s.so", folder, name);
    if (access(path, F_OK)) {
        place_fail(at, p, "no module \"%.200s\" is shipped in %s (a file's name needs a . or a /)",
                   name, folder);
        suggest_module(folder, name, p);
        free(path);
        path = NULL;
    }
    free(folder);
    free(home);
    return path;
}
