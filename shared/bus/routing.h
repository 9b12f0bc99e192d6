/* What the router's files share. */
#pragma once

#include "shared/bus/router.h"

extern commons routing_commons;
extern const router_host *routing_host;

void routing_emit(const record *r);

/* Frees the handle, tells its watchers, and fails the questions that it was asked. */
void routing_end_handle(ferry_handle h, int code);

/* Questions. Each function that opens one returns the token that its replies must quote. */
uint64_t question_to_handle(const party *asker, uint64_t future, ferry_handle target);
uint64_t question_to_all(const party *asker, uint64_t future);
void question_refuse(const party *asker, uint64_t future, int code);
void question_answer(const party *from, const record *reply);
void question_fail_handle(ferry_handle target, int code);
void question_fail_party(uint32_t id);
void question_pack_all(ferry_out *out);
void question_unpack_all(ferry_in *in);
void question_free_all(void);

/* Actors. directory_find returns 0 if the actor has no owner and can get none now. `singleton_of`
 * is 0 for a message, or else the generation that has it as a singleton. */
ferry_handle directory_find(const party *sender, ferry_str key, int singleton_of, bool *later);
void directory_count_task(ferry_handle h);
void directory_release(const party *from, ferry_handle h, uint64_t tasks_seen, bool lost);
void directory_hand_over(ferry_handle h, party *to);
void directory_reset(ferry_handle h);
void directory_reset_party(party *p);
void directory_restart_singletons(void);
void directory_pack(ferry_out *out);
void directory_unpack(ferry_in *in);
void directory_free(void);
