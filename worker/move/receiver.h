/* The new worker's side of a move. */
#pragma once

#include "shared/ipc/channel.h"

/* Restores a batch, frozen, and tells the master. A trial has no sockets, and keeps nothing. */
void receiver_restore(channel *master, message *m, bool trial);

/* Brings a restored batch to life, or lets go of it. */
void receiver_admit(ferry_in *in);

/* With the master gone, no verdict can come, and the sender may have had one. */
void receiver_orphan(void);
