/* A reload's two questions to the old workers: could their connections move, and how far did they
 * get? One survey runs at a time. */
#pragma once

#include "master/supervise/child.h"

typedef struct survey_result {
    problem obstacle;    /* why some connections cannot be carried over */
    problem why_staying; /* the first reason that was given */
    uint64_t moved, staying, deferred, lost;
    uint64_t unreported; /* on old workers that have not got through their offers */
} survey_result;

/* Asks whether everything that would go to `fresh` could. */
void survey_compare(generation *old, generation *fresh);

/* Follows the moves that transfer_redirect has just ordered away from this generation. */
void survey_follow(generation *source);

/* Forgets the survey and its result. */
void survey_clear(void);

/* Whether every worker has answered, or is not worth waiting for. */
bool survey_is_complete(void);

/* What is known so far. */
survey_result survey_read(void);

void survey_heard(child *c, message *m);
void survey_tick(uint64_t interval);
