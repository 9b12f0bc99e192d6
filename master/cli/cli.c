/* The table of commands, and the choice of one. */
#include "master/cli/cli.h"

#include "master/cli/call.h"
#include "master/cli/help.h"
#include "master/cli/new.h"
#include "master/cli/remote.h"
#include "master/cli/top.h"
#include "master/config/load.h"
#include "master/master.h"
#include "master/supervise/check.h"
#include "shared/base/text.h"

#include <stdio.h>
#include <stdlib.h>

/* An upgraded master starts here too, with connections to lose. So the verdict rests on the words
 * alone, which have passed before, and whatever files or the resolver say is left to the master. */
static int run_server(invocation *called) {
    bool may_listen;
    if (config_check_flags(called->words, &may_listen, &called->problem)) return EXIT_USAGE;
    if (may_listen) return master_run(called->argv, called->words);
    problem_set(&called->problem,
                "nothing to listen on; add --listen rpc://127.0.0.1:7000, or --config FILE");
    return EXIT_USAGE;
}

static int run_check(invocation *called) {
    bool may_listen;
    if (config_check_flags(called->words, &may_listen, &called->problem)) return EXIT_USAGE;
    return check_run(called->words);
}

static int run_version(invocation *called) {
    static const flag none[] = {{0}};
    flag_reader r = {.words = called->words, .known = none};
    if (flags_next(&r, &called->problem)) return EXIT_USAGE;
    puts("ferry " FERRY_VERSION);
    return EXIT_SUCCESS;
}

/* NULL and the problem if there is none. `also` is one more word to suggest, or NULL. */
static const command *command_find(const char *name, const char *also, problem *p) {
    suggestion near = {.word = name};
    if (also) suggestion_offer(&near, also);
    for (const command *c = commands; c->name; c++) {
        if (!strcmp(c->name, name)) return c;
        suggestion_offer(&near, c->name);
    }
    if (name[0] == '-') {
        near = (suggestion){.word = name};
        suggestion_offer(&near, "--help");
        suggestion_offer(&near, "--version");
        problem_set(p, "expected a command before \"%.200s\"", name);
    } else {
        problem_set(p, "unknown command \"%.200s\"", name);
    }
    problem_suggest(p, !strcmp(name, "start") ? "run" : near.best);
    return NULL;
}

static int run_help(invocation *called) {
    const char *topic = called->words[0];
    if (!topic) {
        help_overview(stdout);
    } else if (called->words[1]) {
        problem_set(&called->problem, "unexpected argument \"%.200s\"", called->words[1]);
        return EXIT_USAGE;
    } else if (!strcmp(topic, "settings")) {
        help_settings(stdout);
    } else {
        const command *c = command_find(topic, "settings", &called->problem);
        if (!c) return EXIT_USAGE;
        help_command(stdout, c);
    }
    return EXIT_SUCCESS;
}

const command commands[] = {
    {"run", NULL, "Serve in the foreground, logging to stderr", flags_of_server, run_server, 0},
    {"check", NULL, "Validate the configuration and the modules, and bind nothing", flags_of_server,
     run_check, 0},
    {"reload", NULL, "Move every connection onto the modules and settings now on disk",
     remote_deploy_flags, remote_run, MESSAGE_RELOAD},
    {"rollback", NULL, "Move every connection back to the previous modules and settings",
     remote_deploy_flags, remote_run, MESSAGE_ROLLBACK},
    {"upgrade", NULL, "Switch to the ferry executable now on disk, and reload", remote_deploy_flags,
     remote_run, MESSAGE_UPGRADE},
    {"stop", NULL, "Stop the server gracefully, and wait until it has gone", remote_stop_flags,
     remote_run, MESSAGE_STOP},
    {"status", NULL, "Show the server's listeners, modules, workers and counters",
     remote_status_flags, remote_run, MESSAGE_STATUS},
    {"top", NULL, "Show rates, loop lag and the slowest handlers, live", remote_top_flags, top_run,
     MESSAGE_STATUS},
    {"call", "URL METHOD [JSON]...", "Make one MessagePack-RPC call, and print its result as JSON",
     call_flags, call_run, 0},
    {"new", "NAME", "Create a module project that builds, tests and runs", NULL, new_run, 0},
    {"help", "[COMMAND | settings]", "Describe a command, or every setting", NULL, run_help, 0},
    {"version", NULL, "Print the version", NULL, run_version, 0},
    {0},
};

int command_parse_timeout(const char *text, uint64_t *timeout, problem *p) {
    static const setting form = {
        .type = SETTING_DURATION, .least = 1, .most = UINT64_C(86400000) * 7, .zero = "no limit"};
    problem cause = {""};
    if (!setting_parse(&form, text, timeout, &cause)) return 0;
    return problem_set(p, "--timeout: %s", cause.text);
}

static bool is_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static bool asks_for_help(char *const *words) {
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (is_help(*words)) return true;
    return false;
}

static int invoke(invocation *called) {
    const char *name = called->argv[1];
    if (is_help(name)) name = "help";
    if (!strcmp(name, "--version")) name = "version";
    called->command = command_find(name, NULL, &called->problem);
    if (!called->command) return EXIT_USAGE;
    if (!asks_for_help(called->words)) return called->command->run(called);
    help_command(stdout, called->command);
    return EXIT_SUCCESS;
}

int cli_main(int argc, char **argv) {
    if (argc < 2) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    invocation called = {.argv = argv, .words = argv + 2};
    int status = invoke(&called);
    if ((fflush(stdout) || ferror(stdout)) && status == EXIT_SUCCESS) {
        problem_errno(&called.problem, "cannot write the output");
        status = EXIT_FAILURE;
    }
    if (!called.problem.text[0]) return status;
    fprintf(stderr, "ferry: %s\n", called.problem.text);
    if (status == EXIT_USAGE)
        fprintf(stderr, "See \"ferry %s%s--help\".\n", called.command ? called.command->name : "",
                called.command ? " " : "");
    return status;
}
