/* Writes a module project from the templates in new/, which are part of the executable. */
#include "master/cli/new.h"

#include "master/config/home.h"
#include "shared/base/must.h"
#include "shared/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" NEW_TEMPLATES "/" file "\"\n"          \
            ".byte 0\n.popsection");                                                               \
    extern const char symbol[] __attribute__((visibility("hidden"))) /* NOLINT: a declaration */

EMBED(template_cmake, "CMakeLists.txt.in");
EMBED(template_module, "module.c.in");
EMBED(template_test, "test.c.in");
EMBED(template_config, "ferry.yaml.in");

enum { NAME_MOST = 64 };

static const char mark[] = "@NAME@";

static const struct project_file {
    const char *name, *text;
} files[] = {
    {"CMakeLists.txt", template_cmake}, {"module.c", template_module}, {"test.c", template_test},
    {"ferry.yaml", template_config},    {".gitignore", "/build/\n"},
};

/* Such a name needs no quoting in CMake, YAML, C or a shell. */
static bool name_is_plain(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_') return false;
    return isalpha((unsigned char)name[0]) && strlen(name) <= NAME_MOST;
}

static int file_write(const char *path, const char *text, const char *name, problem *p) {
    FILE *out = fopen(path, "wxe");
    if (!out) return problem_errno(p, "cannot create %s", path);
    for (const char *at; (at = strstr(text, mark)); text = at + strlen(mark))
        fprintf(out, "%.*s%s", (int)(at - text), text, name);
    fputs(text, out);
    bool failed = ferror(out);
    return fclose(out) || failed ? problem_errno(p, "cannot write %s", path) : 0;
}

/* Leaves nothing behind if it fails. */
static int project_write(const char *folder, const char *name, problem *p) {
    if (mkdir(folder, 0777)) return problem_errno(p, "cannot create the folder %s", folder);
    char *paths[COUNT_OF(files)];
    int failure = 0;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        paths[i] = must_format("%s/%s", folder, files[i].name);
        if (!failure) failure = file_write(paths[i], files[i].text, name, p);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (failure) unlink(paths[i]);
        free(paths[i]);
    }
    if (failure) rmdir(folder);
    return failure;
}

static void print_word(const char *word) {
    const char *at = word;
    while (isalnum((unsigned char)*at) || (*at && strchr("/._-", *at))) at++;
    const char *quote = *at ? "'" : "";
    fputs(quote, stdout);
    for (at = word; *at; at++) *at == '\'' ? fputs("'\\''", stdout) : putchar(*at);
    fputs(quote, stdout);
}

static void print_next_steps(const char *folder, const char *home) {
    printf("Created %s. To build, test and serve it:\n\n  cd ", folder);
    print_word(folder);
    fputs("\n  cmake -S . -B build", stdout);
    if (strcmp(home, "/usr") != 0 && strcmp(home, "/usr/local") != 0) {
        fputs(" -DCMAKE_PREFIX_PATH=", stdout);
        print_word(home);
    }
    puts("\n  cmake --build build\n  ctest --test-dir build\n  ferry run --config ferry.yaml");
}

static int project_make(const char *folder, problem *p) {
    const char *name = basename(folder);
    if (!name_is_plain(name)) {
        problem_set(p,
                    "\"%.200s\" cannot name a module; use a letter, and then up to %d letters, "
                    "digits, - and _",
                    name, NAME_MOST - 1);
        return EXIT_USAGE;
    }
    char *home = home_folder(p);
    bool made = home && !project_write(folder, name, p);
    if (made) print_next_steps(folder, home);
    free(home);
    return made ? EXIT_SUCCESS : EXIT_FAILURE;
}

int new_run(invocation *called) {
    static const flag none[] = {{0}};
    problem *p = &called->problem;
    flag_reader r = {.words = called->words, .known = none, .takes_operands = true};
    if (flags_next(&r, p) <= 0) {
        problem_set(p, "expected the project's name");
        return EXIT_USAGE;
    }
    const char *operand = r.value;
    r.takes_operands = false;
    if (flags_next(&r, p)) return EXIT_USAGE;

    size_t length = strlen(operand);
    while (length && operand[length - 1] == '/') length--;
    char *folder = must_copy(operand, length);
    int status = project_make(folder, p);
    free(folder);
    return status;
}
