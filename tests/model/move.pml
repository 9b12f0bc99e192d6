/* The move of one batch (master/reload/transfer.c, worker/move/sender.c and receiver.c), offered once
 * or twice, through the trial worker or not, to either of two receivers. Up to two processes
 * die or stall for good, at any step; any may be slow.
 *
 * The connection never has two owners, and never goes back to an older state. When nothing can move
 * any more it has an owner, unless the master or the side that the last verdict named has failed;
 * a receiver that outlives the sender before the verdict is that side. No copy stays frozen. */

#define OFFERS 2
#define FAULTS 2
#define TRIAL 2 /* the receivers are 0 and 1 */
#define SENDER 3
#define MASTER 4
#define NOBODY 9

mtype = { NONE, FROZEN, LIVE, OFFER, RESTORE, RESTORED, ADMIT, COMMIT };

/* A message is its type, the batch's number, and whether the verdict is TAKEN. */
chan to[4] = [2 * OFFERS] of { mtype, byte, bool };
chan from[4] = [OFFERS] of { mtype, byte, bool };

mtype kept = LIVE;                    /* the sender's copy */
mtype copies[2 * (OFFERS + 1)] = NONE; /* each receiver's copy of each batch */
#define COPY(receiver, number) copies[(receiver) * (OFFERS + 1) + (number)]
#define HAS(receiver, state) (COPY(receiver, 1) == state || COPY(receiver, 2) == state)

bool dead[5], stalled[5], reaped[4];
#define RUNS(who) (!dead[who] && !stalled[who])
#define OWNERS \
    ((kept == LIVE && !dead[SENDER]) + (HAS(0, LIVE) && !dead[0]) + (HAS(1, LIVE) && !dead[1]))

byte offers, faults;
byte answerable = SENDER; /* who must end up with the connection */

active proctype sender() provided (RUNS(SENDER)) {
    bool taken;
    do
    :: atomic {
        kept == LIVE && offers < OFFERS && !dead[MASTER] ->
        offers++;
#ifdef BUG_SENDER_KEEPS_NO_COPY
        kept = NONE
#else
        kept = FROZEN
#endif
    };
        from[SENDER]!OFFER(offers, false)
    :: atomic {
        to[SENDER]?COMMIT(_, taken) ->
        kept = (taken || kept == NONE -> NONE : LIVE);
        taken = false;
        assert(OWNERS <= 1)
    }
    :: atomic {
        dead[MASTER] && empty(to[SENDER]) && kept == FROZEN ->
#ifdef BUG_ORPHAN_THAWS
        kept = LIVE;
#else
        kept = NONE;
#endif
        assert(OWNERS <= 1)
    }
    od
}

inline revive() {
    COPY(me, number) = LIVE;
    assert(OWNERS <= 1 && number == offers)
}

inline serve() {
    do
    :: atomic {
        to[me]?RESTORE(number, _) ->
        if
        :: taken = false
        :: taken = true;
            if
            :: me != TRIAL ->
#ifdef BUG_LIVE_BEFORE_VERDICT
                revive()
#else
                COPY(me, number) = FROZEN
#endif
            :: else
            fi
        fi
    };
        atomic { from[me]!RESTORED(number, taken); number = 0; taken = false }
    :: atomic {
        to[me]?ADMIT(number, taken) ->
        if
        :: taken && COPY(me, number) == FROZEN -> revive()
        :: else -> COPY(me, number) = NONE
        fi;
        number = 0; taken = false
    }
    :: atomic {
        dead[MASTER] && empty(to[me]) && me != TRIAL && HAS(me, FROZEN) ->
        for (number : 1 .. OFFERS) {
            COPY(me, number) = (COPY(me, number) == LIVE -> LIVE : NONE)
        };
        number = 0
    }
    od
}

active proctype first() provided (RUNS(0)) { byte me = 0, number; bool taken; serve() }
active proctype second() provided (RUNS(1)) { byte me = 1, number; bool taken; serve() }
active proctype trial() provided (RUNS(TRIAL)) { byte me = TRIAL, number; bool taken; serve() }

/* The transfer that has no verdict yet. */
byte batch, tester = NOBODY;
bool sender_gone;

/* The master may die between its two messages. */
inline decide(verdict) {
    answerable = (verdict && !reaped[tester] -> tester : answerable);
    if
    :: tester < TRIAL && !reaped[tester] -> to[tester]!ADMIT(batch, verdict)
    :: else
    fi;
    if
    :: faults < FAULTS -> faults++; dead[MASTER] = true
    :: !sender_gone -> to[SENDER]!COMMIT(0, verdict)
    :: sender_gone
    fi;
    tester = NOBODY;
    batch = 0
}

inline present(worker) {
    !reaped[worker] -> tester = worker; to[worker]!RESTORE(batch, false);
    answerable = (sender_gone -> worker : answerable)
}

inline place() {
    if
    :: present(0)
    :: batch > 1 && !reaped[1] -> present(1) /* at first the two are alike */
    :: tester = NOBODY; decide(false) /* nobody has room */
    fi
}

inline hear(worker) {
    from[worker]?RESTORED(number, taken) ->
    if
#if defined(BUG_ANY_ANSWER_COUNTS)
    :: tester == worker && !reaped[worker] ->
#elif defined(BUG_COMMIT_TO_THE_DEAD)
    :: tester == worker && number == batch ->
#else
    :: tester == worker && number == batch && !reaped[worker] ->
#endif
        if
        :: taken && worker == TRIAL -> place()
        :: taken && worker != TRIAL -> decide(true)
        :: !taken -> answerable = SENDER; decide(false)
        :: !sender_gone -> decide(false) /* a newer generation has come */
        fi
    :: else
    fi;
    number = 0; taken = false
}

/* Its last words are read after waitpid, and before its transfers are decided. */
inline reap(worker) {
    dead[worker] && !reaped[worker] ->
    reaped[worker] = true;
    do
    :: hear(worker)
    :: empty(from[worker]) -> break
    od;
    if
    :: tester == worker -> decide(false)
    :: else
    fi
}

active proctype master() provided (!dead[MASTER]) {
    byte number;
    bool taken;
    do
    :: atomic {
        from[SENDER]?OFFER(batch, _) ->
        if
        :: present(TRIAL)
        :: place()
        fi
    }
    :: atomic { hear(0) }
    :: atomic { hear(1) }
    :: atomic { hear(TRIAL) }
    :: atomic { reap(0) }
    :: atomic { reap(1) }
    :: atomic { reap(TRIAL) }
    :: atomic {
        dead[SENDER] && !sender_gone && empty(from[SENDER]) ->
        sender_gone = true;
        answerable = (tester < TRIAL -> tester : answerable)
    }
    :: atomic { tester == TRIAL && !dead[TRIAL] -> dead[TRIAL] = true } /* it seems to hang */
#if defined(BUG_GIVE_UP_ON_THE_LAST_COPY)
    :: atomic { tester < TRIAL -> decide(false) }
#elif !defined(BUG_ENDLESS_PATIENCE)
    :: atomic { tester < TRIAL && !sender_gone -> decide(false) }
#endif
    od
}

active proctype fate() {
    byte who;
    do
    :: atomic {
        faults < FAULTS ->
        faults++;
        select (who : 0 .. MASTER);
        if
        :: dead[who] = true
        :: who != MASTER -> stalled[who] = true
        fi;
        who = 0
    }
    :: atomic { faults < FAULTS -> faults = FAULTS }
    od
}

active proctype judge() {
    atomic {
        timeout;
        assert(OWNERS == 1 || dead[MASTER] || !RUNS(answerable));
        assert(!RUNS(SENDER) || kept != FROZEN);
        assert((!RUNS(0) || !HAS(0, FROZEN)) && (!RUNS(1) || !HAS(1, FROZEN)))
    }
}
