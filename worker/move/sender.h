/* The old worker's side of a move: it offers its connections to the master, batch by batch. */
#pragma once

#include "shared/ipc/channel.h"

void sender_compare(channel *master, ferry_in *in);
void sender_retire(channel *master, ferry_in *in);
void sender_commit(ferry_in *in);

/* Stops moving, and ends any hold. A batch that is out still gets its verdict. */
void sender_stay(void);

/* Looks over the connections again, if this worker is retiring. */
void sender_poke(void);

/* With the master gone, no verdict can come, and the receiver may have had one. */
void sender_orphan(void);
