/* An actor whose `restore` raises the fault `on_restore` and then `after_restore`. It has the state
 * that the tasks of actors.c work on. */
#include "bus_testing.h"

static ferry_str on_restore, after_restore;

static int fragile_restore(void *state, ferry_in *in, uint32_t version) {
    if (fault_raise(on_restore) || fault_raise(after_restore)) return FERRY_EFAILED;
    return ledger_restore(state, in, version);
}

FERRY_MODULE(m) {
    ferry_state_spec state = LEDGER_STATE;
    state.restore = fragile_restore;
    on_restore = ferry_cstr(ferry_setting(m, "on_restore", ""));
    after_restore = ferry_cstr(ferry_setting(m, "after_restore", ""));
    return FERRY_ACTOR(m, "fragile", 0, .state = state);
}
