/* The flags of the commands that talk to a server, and what they print. */
#include "master/cli/remote.h"

#include "master/cli/status.h"

#include <stdlib.h>
#include <string.h>

/* The master answers a status at once. How long the others take is for its settings to say. */
enum { STATUS_TIMEOUT = 10000 };

#define FLAG(name, value, description)                                                             \
    { name, value, description, NULL }
#define SERVER_FLAGS(limit)                                                                        \
    FLAG("--control", "PATH", "The server's control socket"),                                      \
        FLAG("--config", "FILE", "Take the control socket from this file"),                        \
        FLAG("--timeout", "TIME", "How long to wait (default: " limit ")")

const flag *remote_stop_flags(void) {
    static const flag flags[] = {SERVER_FLAGS("no limit"), {0}};
    return flags;
}

const flag *remote_status_flags(void) {
    static const flag flags[] = {FLAG("--json", NULL, "Print JSON"), SERVER_FLAGS("10s"), {0}};
    return flags;
}

const flag *remote_top_flags(void) {
    static const flag flags[] = {
        FLAG("--interval", "TIME", "The time between two frames (default: 1s)"),
        FLAG("--once", NULL, "Print one frame as plain text, as it does without a terminal"),
        SERVER_FLAGS("10s"),
        {0}};
    return flags;
}

const flag *remote_deploy_flags(void) {
    static const flag flags[] = {
        FLAG("--force", NULL, "Go ahead even if some connections' state cannot be carried over"),
        SERVER_FLAGS("no limit"),
        {0}};
    return flags;
}

question remote_question(const command *c) {
    return (question){.type = c->message,
                      .timeout = c->message == MESSAGE_STATUS ? STATUS_TIMEOUT : 0};
}

int remote_apply_flag(question *q, const flag_reader *r, problem *p) {
    const char *name = r->flag->name;
    if (!strcmp(name, "--control")) q->control = r->value;
    if (!strcmp(name, "--config")) q->file = r->value;
    if (!strcmp(name, "--force")) q->force = true;
    return !strcmp(name, "--timeout") ? command_parse_timeout(r->value, &q->timeout, p) : 0;
}

static int answer_print(answer a, bool as_tables, problem *p) {
    if (a.succeeded && as_tables) return status_print(stdout, a.text, p);
    size_t length = strlen(a.text);
    if (!length) return a.succeeded ? 0 : problem_set(p, "the server refused");
    fprintf(a.succeeded ? stdout : stderr, "%s%s%s", a.succeeded ? "" : "ferry: ", a.text,
            a.text[length - 1] == '\n' ? "" : "\n");
    return a.succeeded ? 0 : FERRY_EFAILED;
}

int remote_run(invocation *called) {
    problem *p = &called->problem;
    flag_reader r = {.words = called->words, .known = called->command->flags()};
    question q = remote_question(called->command);
    bool json = false;
    int status;
    while ((status = flags_next(&r, p)) > 0 && !remote_apply_flag(&q, &r, p))
        json |= !strcmp(r.flag->name, "--json");
    if (status) return EXIT_USAGE;

    answer a = exchange_ask(&q, p);
    bool failed = !a.text || answer_print(a, q.type == MESSAGE_STATUS && !json, p);
    free(a.text);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
