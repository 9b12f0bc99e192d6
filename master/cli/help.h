/* The help, all of it drawn from the tables of commands and settings. */
#pragma once

#include "master/cli/command.h"

#include <stdio.h>

void help_overview(FILE *out);
void help_command(FILE *out, const command *c);

/* The reference of settings in Markdown, as docs/configuration.md has it. */
void help_settings(FILE *out);
