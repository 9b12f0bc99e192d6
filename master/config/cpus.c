/* Reads the affinity mask, and the CPU quotas of cgroup v1 and v2. */
#include "master/config/cpus.h"

#include "shared/base/must.h"

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t cpus_in_affinity(void) {
    cpu_set_t sets[8]; /* the kernel supports up to 8,192 CPUs */
    return sched_getaffinity(0, sizeof sets, sets) ? 1 : (uint64_t)CPU_COUNT_S(sizeof sets, sets);
}

static FILE *open_in(const char *folder, const char *name) {
    char *path = must_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

/* The numbers that start a file, or 0 for each that is not there, as with "max". */
static void read_numbers(const char *folder, const char *name, double *first, double *second) {
    char line[64] = "", *rest = line;
    FILE *file = open_in(folder, name);
    *first = file && fgets(line, sizeof line, file) ? strtod(line, &rest) : 0;
    if (second) *second = strtod(rest, NULL);
    if (file) fclose(file);
}

static double quota_in(const char *folder, bool unified) {
    double quota = 0, period = 0;
    if (unified) {
        read_numbers(folder, "cpu.max", &quota, &period);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    }
    return quota > 0 && period > 0 ? quota / period : 0;
}

static double tighter(double a, double b) {
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

/* Whether "cpu" is in a list with commas, which this cuts up. */
static bool lists_cpu(char *names) {
    for (const char *name; (name = strsep(&names, ",\n"));)
        if (!strcmp(name, "cpu")) return true;
    return false;
}

/* The process's path in the unified hierarchy, or in the one with the CPU controller. */
static char *group_find(const char *process, bool unified) {
    FILE *file = open_in(process, "cgroup");
    if (!file) return NULL;
    char *line = NULL, *group = NULL;
    for (size_t size = 0; !group && getline(&line, &size, file) > 0;) {
        char *rest = line; /* ID:CONTROLLERS:PATH */
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && (unified ? !controllers[0] : lists_cpu(controllers)))
            group = must_copy(rest, strcspn(rest, "\n"));
    }
    free(line);
    fclose(file);
    return group;
}

/* A container's mount shows the hierarchy from `root` down, and no ancestor above that. */
static double quota_under(const char *mount, const char *root, const char *group, bool unified) {
    size_t hidden = strcmp(root, "/") ? strlen(root) : 0;
    if (strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/')) return 0;
    char *folder = must_format("%s%s", mount, group + hidden);
    double quota = quota_in(folder, unified);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_in(folder, unified));
    }
    free(folder);
    return quota;
}

/* The line is ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS. */
static double quota_of_mount(const char *process, char *line) {
    char *tail = strstr(line, " - "), *head[5], *end[4];
    if (!tail) return 0;
    *tail++ = '\0';
    for (size_t i = 0; i < COUNT_OF(head); i++) head[i] = strsep(&line, " ");
    for (size_t i = 0; i < COUNT_OF(end); i++) end[i] = strsep(&tail, " ");
    if (!head[4] || !end[3]) return 0;
    bool unified = !strcmp(end[1], "cgroup2");
    if (!unified && (strcmp(end[1], "cgroup") != 0 || !lists_cpu(end[3]))) return 0;

    char *group = group_find(process, unified);
    double quota = group ? quota_under(head[4], head[3], group, unified) : 0;
    free(group);
    return quota;
}

double cpus_in_quota(const char *process) {
    FILE *mounts = open_in(process, "mountinfo");
    if (!mounts) return 0;
    double quota = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        quota = tighter(quota, quota_of_mount(process, line));
    free(line);
    fclose(mounts);
    return quota;
}

uint64_t cpus_usable(uint64_t affinity, double quota) {
    if (quota <= 0 || quota >= (double)affinity) return affinity;
    uint64_t whole = (uint64_t)quota;
    return whole + (quota > (double)whole);
}
