/* The entry point of a worker process. */
#pragma once

/* `socket` is the control socket, on which the master's first message waits. */
int worker_main(int socket);
