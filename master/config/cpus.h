/* How many CPUs this process can really use. */
#pragma once

#include <stdint.h>

/* The CPUs in the affinity mask. */
uint64_t cpus_in_affinity(void);

/* The tightest quota, in CPUs, of this process's cgroups and their ancestors; 0 if there is none.
 * `process` is "/proc/self", or a folder with the same `cgroup` and `mountinfo` files. */
double cpus_in_quota(const char *process);

/* The smaller of the two, with a part of a CPU counted as a whole one. */
uint64_t cpus_usable(uint64_t affinity, double quota);
