/* The commands that ask a running server for something. */
#pragma once

#include "master/cli/command.h"
#include "master/cli/exchange.h"

const flag *remote_stop_flags(void);
const flag *remote_status_flags(void);
const flag *remote_top_flags(void);
const flag *remote_deploy_flags(void);

/* What the command asks when it is given no flag. */
question remote_question(const command *c);

/* Applies the flag that has just been read, if it is one that shapes the question. */
int remote_apply_flag(question *q, const flag_reader *r, problem *p);

/* Asks the command's question, and prints the answer. */
int remote_run(invocation *called);
