/* Who this worker is. Until it has a seat in shared memory, it has a private one. */
#include "worker/self.h"

static seat private_seat;

identity self = {.seat = &private_seat};
_Thread_local bool self_on_loop;

ferry_role ferry_worker_role(void) {
    return self.role;
}

uint32_t ferry_generation(void) {
    return self.generation;
}
