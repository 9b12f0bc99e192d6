/* Registers tasks, and submits them by name. */
#include "worker/task/task.h"

#include "shared/codec/writer.h"

#include <stdio.h>

registry_kind task_kind = {.noun = "task", .runnable = true};

task *task_add(ferry_module *m, registry_kind *kind, const char *name, ferry_fn *fn, void *arg) {
    if (!fn)
        registry_fail(m, FERRY_EINVAL, "%s \"%s\" has no function", kind->noun, name ? name : "");
    task *t = registry_add(m, kind, name ? name : "", sizeof *t);
    if (t) *t = (task){t->entry, fn, arg};
    return t;
}

const task *task_by_id(uint32_t id) {
    const entry *e = registry_entry(id);
    return e && e->kind->runnable ? (const task *)e : NULL;
}

int ferry_task(ferry_module *m, const char *name, ferry_fn *fn, void *arg) {
    task_add(m, &task_kind, name, fn, arg);
    return registry_error();
}

static __attribute__((noinline)) ferry_future task_refuse(const char *name, int fault) {
    char cause[256];
    snprintf(cause, sizeof cause, "no task is named \"%s\"", name ? name : "");
    return fault ? future_done(fault, "the arguments are not whole values")
                 : future_done(FERRY_EUNKNOWN, cause);
}

ferry_future ferry_submit_within(const char *name, const ferry_out *args, uint64_t timeout) {
    const task *t = registry_find(&task_kind, ferry_cstr(name));
    int fault = writer_check(args, UINT32_MAX);
    if (UNLIKELY(!t || fault || !self_on_loop)) return task_refuse(name, fault);
    return submit_task(t, ferry_out_bytes(args), timeout)->id;
}

ferry_future ferry_submit(const char *name, const ferry_out *args) {
    return ferry_submit_within(name, args, 0);
}

int ferry_post(const char *name, const ferry_out *args) {
    future *f = future_find(ferry_submit(name, args));
    if (!f) return FERRY_EROLE;
    const entry *posted = registry_find(&task_kind, ferry_cstr(name));
    if (posted) f->activity = posted->id; /* so that a failure names the task */
    future_disown(f);
    future_let_go(f);
    return f->status == FERRY_PENDING ? 0 : f->status;
}
