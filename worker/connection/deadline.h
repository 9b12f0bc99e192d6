/* A connection's one timer: for idleness while it is open, and for progress while it closes. */
#pragma once

#include "worker/connection/conn.h"

/* Call when the phase or the idle timeout has changed. Traffic only stamps `active_at`. */
void deadline_plan(conn *c);

/* Input has arrived for a connection that takes none. */
void deadline_note_discarded(conn *c);
