/* Loads a module from its snapshot. It is never unloaded: new code comes in a new process. */
#include "shared/base/must.h"
#include "shared/log/log.h"
#include "worker/module/copy.h"
#include "worker/module/module.h"
#include "worker/module/registry.h"
#include "worker/self.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

/* The loader's words, without the snapshot's name, which would mean nothing to the reader. */
static const char *loader_complaint(const char *snapshot) {
    const char *text = dlerror();
    size_t length = strlen(snapshot);
    return strncmp(text, snapshot, length) == 0 ? text + length + strlen(": ") : text;
}

static module_init *module_open(ferry_module *m, const char *snapshot) {
    const char *path = m->config->path;

    /* A second, lazy try shows whether a missing function means that the module is too new. */
    void *library = dlopen(snapshot, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        registry_fail(m, FERRY_EIO, "cannot load %s: %s", path, loader_complaint(snapshot));
    if (!library && !(library = dlopen(snapshot, RTLD_LAZY | RTLD_LOCAL))) return NULL;

    const uint32_t *abi = dlsym(library, "ferry_module_abi");
    module_init *init;
    *(void **)&init = dlsym(library, "ferry_module_init");
    if (abi && *abi > FERRY_ABI) {
        registry_problem()->text[0] = 0;
        registry_fail(m, FERRY_EINVAL,
                      "%s needs ABI %u, and this ferry has ABI %d; upgrade ferry, or rebuild the "
                      "module with this ferry's header",
                      path, *abi, FERRY_ABI);
    } else if (!abi || !init) {
        registry_fail(m, FERRY_EINVAL, "%s has no symbol %s; define the module with FERRY_MODULE",
                      path, init ? "ferry_module_abi" : "ferry_module_init");
    }
    return registry_error() ? NULL : init;
}

/* The path to load it by, which the caller frees. A full disk must not keep a crashed worker away.
 */
static char *module_locate(size_t index, ferry_module *m, int fd) {
    const char *copies = self.config->module_copies;
    problem cause = {""};
    char *copy = copies ? copy_module(copies, m->config->name, index, fd, &cause) : NULL;
    if (copy) return copy;
    if (copies && !self.in_service) {
        registry_fail(m, FERRY_EIO, "%s", cause.text);
        return NULL;
    }
    if (copies) log_warn("%s; running from memory", cause.text);
    /* By pid and not by "self", so that a debugger can open it too. */
    return must_format("/proc/%d/fd/%d", getpid(), fd);
}

module_init *module_load(size_t index, ferry_module *m, void *arg) {
    char *snapshot = module_locate(index, m, ((const int *)arg)[index]);
    module_init *init = snapshot ? module_open(m, snapshot) : NULL;
    free(snapshot);
    return init;
}
