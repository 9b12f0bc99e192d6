/* Takes new connections from the master. */
#pragma once

/* Also tells the master how many connections this worker has room for. */
void inbox_start(int socket);

/* Takes everything that is waiting. */
void inbox_drain(void);
