/* Tells systemd how the server is doing. Without $NOTIFY_SOCKET, these do nothing. */
#pragma once

#define NOTIFY_VARIABLE "NOTIFY_SOCKET"

void notify_start(void);

/* Also ends a reload that has failed. `status` is for `systemctl status`. */
void notify_ready(const char *status);
void notify_reloading(void);
void notify_stopping(void);
