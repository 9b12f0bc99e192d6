/* Takes snapshots. The executable needs no copy: the kernel lets nobody write a running one. */
#include "master/supervise/snapshot.h"

#include "master/config/disk.h"
#include "master/service/identity.h"
#include "master/supervise/runpath.h"
#include "master/tls/credentials.h"
#include "shared/memory/memfd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int snapshot_add_module(snapshot *s, const module_config *m, problem *p) {
    buffer content = {0};
    int fd = -1;
    const char *why = disk_read(m->path, SIZE_MAX, &content);
    if (why)
        problem_set(p, "%s: cannot read the module %s: %s", m->origin, m->path, why);
    else if (runpath_collect(buffer_bytes(&content), m->path, &s->library_path))
        problem_set(p, "%s: %s is not a whole shared object for this machine", m->origin, m->path);
    else if ((fd = memfd_constant(basename(m->path), buffer_bytes(&content))) < 0)
        problem_errno(p, "cannot keep a copy of %s", m->path);
    buffer_free(&content);
    if (fd < 0) return FERRY_EFAILED;
    fchmod(fd, S_IRUSR | S_IRGRP | S_IROTH); /* a worker opens it again, maybe as another user */
    s->modules.fd[s->modules.count++] = fd;
    return 0;
}

snapshot *snapshot_take(config *c, problem *p) {
    snapshot *s = must_alloc(sizeof *s);
    *s = (snapshot){.references = 1,
                    .config = c,
                    .executable = open("/proc/self/exe", O_PATH | O_CLOEXEC),
                    .modules.fd = must_alloc(c->module_count * sizeof(int)),
                    .library_path = must_copy("", 0)};
    int failure = s->executable < 0 ? problem_errno(p, "cannot open /proc/self/exe") : 0;
    if (!failure) failure = identity_resolve(c->user, &s->identity, p);
    for (size_t i = 0; i < c->module_count && !failure; i++)
        failure = snapshot_add_module(s, &c->modules[i], p);
    if (!failure && !credentials_gather(c, &s->credentials, p)) return s;
    snapshot_release(s);
    return NULL;
}

snapshot *snapshot_hold(snapshot *s) {
    s->references++;
    return s;
}

void snapshot_release(snapshot *s) {
    if (!s || --s->references) return;
    config_free(s->config);
    fd_close(&s->executable);
    fd_list_close(&s->modules);
    free(s->library_path);
    free(s->digests);
    buffer_free(&s->credentials);
    buffer_free(&s->identity);
    free(s);
}
