/* The control socket, on which commands reach the master. Only its own user and root can use it. */
#pragma once

#include "master/reload/carry.h"
#include "shared/base/list.h"
#include "shared/base/problem.h"

int control_start(const char *path, problem *p);

/* Answers those who asked for the stop, and removes the socket. */
void control_stop(bool succeeded, const char *text);

/* Answers and disconnects every client on the list. */
void control_answer(list *clients, bool succeeded, const char *text);

/* Takes the socket, or a list of clients, across an upgrade. */
void control_carry(carrier *c);
void control_carry_clients(carrier *c, list *clients);
