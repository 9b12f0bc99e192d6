/* The server's state as JSON. It asks no worker, so it answers while they are stuck. */
#pragma once

/* The caller frees it. */
char *status_json(void);
