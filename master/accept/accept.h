/* Takes new connections from the listeners, as fast as the workers have room for them. */
#pragma once

#include "master/accept/listener.h"

/* Accepts one batch and dispatches it, or pauses. Returns whether more may be waiting. */
bool accept_batch(listener *l);

/* Accepts what the kernel's backlogs hold, before the listeners close. */
void accept_all(void);

/* Dispatches whatever waits. Accepting pauses while some is left, and resumes when none is. */
void accept_advance(void);
