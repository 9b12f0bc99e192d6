/* Explanations of failures, and the names of the error codes. */
#include "shared/base/problem.h"

#include "shared/base/must.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *meaning;
} codes[] = {
    [0] = {"ok", "success"},
    [-FERRY_EFAILED] = {"failed", "the module reported a failure"},
    [-FERRY_EARGS] = {"args", "a value is missing, extra, or of the wrong type or range"},
    [-FERRY_EINVAL] = {"invalid", "the module misused the API"},
    [-FERRY_ENOMEM] = {"memory", "out of memory"},
    [-FERRY_ETOOBIG] = {"toobig", "larger than the limit"},
    [-FERRY_EPROTOCOL] = {"protocol", "malformed input"},
    [-FERRY_ECLOSED] = {"closed", "the connection is closed"},
    [-FERRY_EUNKNOWN] = {"unknown", "nothing has that name"},
    [-FERRY_ESTALE] = {"stale", "the future no longer exists"},
    [-FERRY_EDONE] = {"done", "the future already has its outcome"},
    [-FERRY_EROLE] = {"role", "not possible in this kind of worker, or at this moment"},
    [-FERRY_EBUSY] = {"busy", "the queue is full"},
    [-FERRY_ETIMEOUT] = {"timeout", "the deadline passed"},
    [-FERRY_ECANCELLED] = {"cancelled", "the work was cancelled"},
    [-FERRY_ELOST] = {"lost", "the worker died while running it"},
    [-FERRY_EDEADLOCK] = {"deadlock", "waiting here could never end"},
    [-FERRY_EGONE] = {"gone", "the connection or actor has ended"},
    [-FERRY_EFULL] = {"full", "the table is full"},
    [-FERRY_ECONFLICT] = {"conflict", "the name is taken, or the value has changed"},
    [-FERRY_EIO] = {"io", "input or output failed"},
};

static int code_index(int code) {
    return code <= 0 && code > -(int)COUNT_OF(codes) ? -code : -FERRY_EFAILED;
}

const char *ferry_error_name(int code) {
    return codes[code_index(code)].name;
}

const char *problem_describe(int code) {
    return codes[code_index(code)].meaning;
}

int problem_set(problem *p, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!p->text[0]) vsnprintf(p->text, sizeof p->text, format, args);
    va_end(args);
    return FERRY_EFAILED;
}

int problem_errno(problem *p, const char *format, ...) {
    const char *reason = strerror(errno);
    char subject[sizeof p->text];
    va_list args;
    va_start(args, format);
    vsnprintf(subject, sizeof subject, format, args);
    va_end(args);
    return problem_set(p, "%s: %s", subject, reason);
}

int problem_suggest(problem *p, const char *name) {
    size_t used = strlen(p->text);
    if (name) snprintf(p->text + used, sizeof p->text - used, "; did you mean \"%s\"?", name);
    return FERRY_EFAILED;
}
