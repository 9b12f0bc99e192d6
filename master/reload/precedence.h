/* Lets the I/O workers go ahead of the processes that a reload starts and ends on their CPUs. */
#pragma once

/* Gives it to every I/O worker that has started. */
void precedence_grant(void);

/* Takes it back from those that serve on. */
void precedence_withdraw(void);
