/* One executable is the command line, the master and, when the master says so, a worker. */
#include "master/cli/cli.h"
#include "master/reload/upgrade.h"
#include "shared/ipc/launch.h"
#include "worker/worker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    /* A socket must never get the number of a standard stream that is missing. */
    int spare;
    while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare <= STDERR_FILENO) continue;
    fd_close(&spare);

    /* libuv 1.45 to 1.48 would give each process a kernel thread, and take a socket out of its
     * epoll set only after closing it: too late if it has moved, so the old owner would keep
     * waking. */
    setenv("UV_USE_IO_URING", "0", true);

    const char *socket = getenv(LAUNCH_SOCKET_VARIABLE);
    if (argc > 1 && strcmp(argv[1], "worker") == 0 && socket)
        return worker_main((int)strtol(socket, NULL, 10));
    if (argc > 1 && strcmp(argv[1], UPGRADE_PROBE_COMMAND) == 0) return upgrade_probe(argv + 2);
    return cli_main(argc, argv);
}
