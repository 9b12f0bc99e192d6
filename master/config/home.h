/* Where this executable's own files are: in its build folder, or under its install prefix. */
#pragma once

#include "master/config/place.h"

/* The build folder or the prefix, which the caller frees. NULL and the problem on failure. */
char *home_folder(problem *p);

/* Whether a module is named by a bare word, as the shipped ones are, and not by a path. */
bool home_is_module_name(const char *text);

/* The path of that shipped module, which the caller frees. NULL and the problem if none is. */
char *home_module(place at, const char *name, problem *p);
