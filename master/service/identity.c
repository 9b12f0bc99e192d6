/* Looks up the `user` setting, and gives up root for it. */
#include "master/service/identity.h"

#include "shared/base/must.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_GROUPS = 1024 };

typedef struct ids {
    uid_t user;
    gid_t group;
    int group_count;
    gid_t groups[MOST_GROUPS];
} ids;

/* The highest id means "no change" to the system calls. */
static bool id_parse(const char *text, id_t *id) {
    unsigned long long number = strtoull(text, NULL, 10);
    *id = (id_t)number;
    return *text && !text[strspn(text, "0123456789")] && number < (id_t)-1;
}

/* For a name that was not found. Clear errno before the search: many values mean only "no such". */
static int lookup_fail(problem *p, const char *noun, const char *name) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO)
        return problem_errno(p, "user: cannot look up the %s \"%s\"", noun, name);
    return problem_set(p, "user: there is no %s \"%s\"", noun, name);
}

static int ids_find_group(ids *found, const char *name, problem *p) {
    if (id_parse(name, &found->group)) return 0;
    errno = 0;
    const struct group *entry = getgrnam(name);
    if (!entry) return lookup_fail(p, "group", name);
    found->group = entry->gr_gid;
    return 0;
}

/* Numbers need no account, which an image for a container may well lack. */
static int ids_find_named(ids *found, const char *name, const char *group, problem *p) {
    bool numeric = id_parse(name, &found->user);
    errno = 0;
    const struct passwd *account = numeric ? getpwuid(found->user) : getpwnam(name);
    if (!account && !numeric) return lookup_fail(p, "user", name);
    if (!account && !group)
        return problem_set(p, "user: %s has no account, so give its group too: \"%s:GROUP\"", name,
                           name);
    if (account) *found = (ids){account->pw_uid, account->pw_gid, MOST_GROUPS, {0}};
    if (group && ids_find_group(found, group, p)) return FERRY_EFAILED;
    if (account &&
        getgrouplist(account->pw_name, found->group, found->groups, &found->group_count) < 0)
        return problem_set(p, "user: \"%s\" is in more than %d groups", name, MOST_GROUPS);
    return 0;
}

static int ids_find(ids *found, const char *user, problem *p) {
    const char *colon = strchrnul(user, ':');
    char *name = must_copy(user, (size_t)(colon - user));
    int failure = ids_find_named(found, name, *colon ? colon + 1 : NULL, p);
    free(name);
    return failure;
}

int identity_resolve(const char *user, buffer *identity, problem *p) {
    ids found = {0};
    if (!user) return 0;
    if (ids_find(&found, user, p)) return FERRY_EFAILED;
    if (geteuid() == 0) MUST(buffer_append(identity, &found, sizeof found) == 0);
    return 0;
}

int identity_check_rights(const char *user, problem *p) {
    ids found = {0};
    if (!user || geteuid() == 0) return 0;
    if (ids_find(&found, user, p)) return FERRY_EFAILED;
    if (found.user == geteuid() && found.group == getegid()) return 0;
    return problem_set(p, "user: only root can run workers as \"%s\"", user);
}

int identity_assume(const buffer *identity) {
    ids wanted;
    if (!buffer_length(identity)) return 0;
    memcpy(&wanted, buffer_bytes(identity).ptr, sizeof wanted);
    bool failed = setgroups((size_t)wanted.group_count, wanted.groups) || setgid(wanted.group) ||
                  setuid(wanted.user) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return failed ? -1 : 0;
}
