/* run(way) starts `sleep` in that way, waits for it, and replies with the signal that ended it. */
#include "testing.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>

#define COMMAND "exec sleep 600"

static char *const words[] = {"sleep", "600", NULL};

static int status_of(pid_t child) {
    int status = -1;
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status;
}

/* NOLINTBEGIN(cert-env33-c) */
static int run_by(ferry_str way) {
    if (ferry_str_equal(way, FERRY_STR("system"))) return system(COMMAND);
    if (ferry_str_equal(way, FERRY_STR("popen"))) {
        FILE *output = popen(COMMAND, "r");
        if (!output) return -1;
        while (fgetc(output) != EOF) continue;
        return pclose(output);
    }
    pid_t child = -1;
    if (ferry_str_equal(way, FERRY_STR("posix_spawn"))) {
        posix_spawnp(&child, words[0], NULL, NULL, words, environ);
    } else if ((child = fork()) == 0) {
        execvp(words[0], words);
        _exit(EXIT_FAILURE);
    }
    return status_of(child);
}
/* NOLINTEND(cert-env33-c) */

static int run(ferry_call *call) {
    int status = run_by(ferry_get_str(ferry_args(call)));
    if (status < 0 || !WIFSIGNALED(status)) return FERRY_EFAILED;
    return ferry_put_int(ferry_reply(call), WTERMSIG(status));
}

FERRY_MODULE(m) {
    ferry_blocking_method(m, "task_run", run, NULL);
    return ferry_method(m, "run", run, NULL);
}
