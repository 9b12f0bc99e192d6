/* The task ring (shared/ipc/task_ring.c) and its bells (shared/ipc/bell.h), as submit.c and
 * runner.c use them: one producer and two consumers. At any step one of them is killed and
 * replaced, or a consumer is stopped for good.
 *
 * No record is read torn, no task runs twice or after its withdrawal, and when nothing can move any
 * more every task has an outcome and every cell is free, except what a stopped consumer holds.
 *
 * One search of everything would be too large, so there are two. By default three tasks lap the
 * ring, and a bell is rung in one step. With BELLS there are two tasks, and ringing takes three.
 *
 * Memory is sequentially consistent here; task_ring_race.c looks at the orderings. Spinning and
 * relayed wake-ups are left out, since they only change how soon work starts. */

#if defined(BUG_UNNUMBERED_SLEEP) || defined(BUG_NO_LAST_LOOK) || defined(BUG_MASTER_RINGS_NOBODY)
#define BELLS
#endif
#ifdef BELLS
#define TASKS 2
#else
#define TASKS 3
#endif

#define CELLS 2
#define PRODUCER 2 /* the consumers have seats 0 and 1 */
#define NOBODY 9
#define ANSWER 100
#define AT(position) cells[(position) % CELLS]
#define BIT(task) (1 << (task))
#define HAS_OUTCOME(cell) (cell.phase == DONE || cell.phase == LOST)

mtype = { FREE, QUEUED, CLAIMED, DONE, LOST };
typedef Cell { mtype phase = FREE; byte position, claimer, task, bytes };
Cell cells[CELLS];
byte tail, head;
bool asleep[3], event[3];

/* Each process is a table of steps, with its variables here, where the master can clear them. */
mtype = { START, READ_TAIL, SWAP, STORE_HEAD, RUN, FINISH, ADOPT, WORK, QUEUE, RING, WRITE_EVENT,
          MARK_AWAKE, ANNOUNCE, LOOK, SLEEP, STOPPED };
mtype step[3] = START;
#define STEP(name) step[me] == name
byte callee[3];
bool has_newest[3]; /* in place of a bell's numbers: the announcement that it read is the newest */
byte at[2], limit[2], held[2];
byte mine, scan; /* the producer's own tail, and its scan */
bool running[CELLS], no_room;

byte next_task = 1, stopped = NOBODY;
bool may_withdraw = TASKS > 2;
byte ran, ended; /* sets of tasks */

inline announce(seat, mode) {
    asleep[seat] = mode;
    has_newest[0] = has_newest[0] && callee[0] != seat;
    has_newest[1] = has_newest[1] && callee[1] != seat;
    has_newest[2] = has_newest[2] && callee[2] != seat
}

#ifdef BELLS
inline ring(seat) { callee[me] = seat; step[me] = RING }
inline retire() { step[me] = ANNOUNCE }
#else
inline ring(seat) {
    if
    :: seat == PRODUCER -> event[PRODUCER] = true
    :: else
    fi;
    step[me] = (me == PRODUCER && (next_task > TASKS || no_room) -> LOOK : START)
}
inline retire() { step[me] = LOOK }
#endif

inline ring_done() {
    callee[me] = 0;
    step[me] = (me == PRODUCER && (next_task > TASKS || no_room) -> ANNOUNCE : START)
}

/* The steps that both roles have. The producer rings the first consumer that sleeps. */
inline use_bells() {
    if
    :: d_step {
        STEP(RING);
        if
        :: asleep[callee[me]] -> has_newest[me] = true; step[me] = WRITE_EVENT
        :: !asleep[callee[me]] && callee[me] == 0 -> callee[me] = 1
        :: else -> ring_done()
        fi
    }
    :: d_step { STEP(WRITE_EVENT); event[callee[me]] = true; step[me] = MARK_AWAKE }
    :: d_step {
        STEP(MARK_AWAKE);
#ifdef BUG_UNNUMBERED_SLEEP
        asleep[callee[me]] = false;
#else
        asleep[callee[me]] = asleep[callee[me]] && !has_newest[me];
#endif
        has_newest[me] = false;
        ring_done()
    }
    :: d_step { STEP(ANNOUNCE); announce(me, true); step[me] = LOOK }
    :: d_step { STEP(SLEEP) && event[me]; event[me] = false; announce(me, false); step[me] = START }
    fi
}

inline cell_free(index) {
    assert(!(ended & BIT(cells[index].task)));
    ended = ended | BIT(cells[index].task);
    running[index] = false;
    cells[index].phase = FREE; cells[index].claimer = 0;
    cells[index].task = 0; cells[index].bytes = 0
}

/* Sets `found` to the index of a cell with an outcome, or NOBODY. */
inline find_outcome() {
    found = (running[0] && HAS_OUTCOME(cells[0]) -> 0 :
            (running[1] && HAS_OUTCOME(cells[1]) -> 1 : NOBODY));
    do
    :: found != NOBODY || scan == mine -> break
    :: else ->
        if
        :: AT(scan).position != scan || AT(scan).phase == FREE -> scan++
        :: AT(scan).phase == QUEUED -> break
        :: AT(scan).phase == CLAIMED -> running[scan % CELLS] = true; scan++
        :: else -> found = scan % CELLS
        fi
    od
}

#define HAS_ROOM(position) ((position) - scan < CELLS && AT(position).phase == FREE)
#define STEPS_OVER (AT(mine).phase != FREE && AT(mine).phase != QUEUED && HAS_ROOM(mine + 1))

#ifdef BUG_WITHDRAW_CLAIMED
#define WITHDRAWABLE(cell) (cell.phase == QUEUED || cell.phase == CLAIMED)
#else
#define WITHDRAWABLE(cell) (cell.phase == QUEUED)
#endif

inline withdraw(index) {
    d_step {
        STEP(WORK) && may_withdraw && !running[index] && WITHDRAWABLE(cells[index]);
        may_withdraw = false;
        assert(!(ran & BIT(cells[index].task)));
        cell_free(index)
    }
}

/* A task that was never published dies with the worker that made it. */
inline adopt(index) {
    running[index] = cells[index].phase != FREE;
#ifndef BUG_ADOPT_UNPUBLISHED
    if
    :: running[index] && cells[index].position >= tail -> cell_free(index)
    :: else
    fi
#endif
}

active proctype producer() {
    byte me = PRODUCER, found;
    do
    :: d_step { STEP(ADOPT); mine = tail; scan = tail; adopt(0); adopt(1); step[me] = START }
    :: d_step {
        STEP(START);
        no_room = false;
        find_outcome();
        if
        :: found == NOBODY -> step[me] = WORK
        :: else ->
            assert(cells[found].phase == LOST || cells[found].bytes == cells[found].task + ANSWER);
            scan = scan + !running[found];
            cell_free(found)
        fi;
        found = 0
    }
    :: d_step {
        STEP(WORK) && next_task <= TASKS && !no_room;
        mine = mine + STEPS_OVER;
        no_room = !HAS_ROOM(mine);
        if
        :: !no_room -> AT(mine).task = next_task; step[me] = QUEUE
        :: else
        fi
    }
    :: d_step {
        STEP(QUEUE);
        AT(mine).bytes = next_task; AT(mine).position = mine; AT(mine).phase = QUEUED;
        mine++; next_task++; step[me] = WORK
    }
    :: withdraw(0)
    :: withdraw(1)
    :: d_step { STEP(WORK) && tail != mine; tail = mine; ring(0) }
    :: d_step { STEP(WORK) && tail == mine && (next_task > TASKS || no_room); retire() }
    :: d_step {
        STEP(LOOK);
        find_outcome();
        if
        :: found == NOBODY && !(no_room && scan == mine && !running[0] && !running[1]) ->
            step[me] = SLEEP
        :: else -> announce(me, false); step[me] = START
        fi;
        found = 0
    }
    :: use_bells()
    od
}

#ifdef BUG_CLAIM_NOT_EXCLUSIVE
#define CLAIMABLE(cell) (cell.phase == QUEUED || cell.phase == CLAIMED)
#else
#define CLAIMABLE(cell) (cell.phase == QUEUED)
#endif

inline consume() {
    do
    :: d_step { STEP(START); at[me] = head; step[me] = READ_TAIL }
    :: d_step {
        STEP(READ_TAIL);
        if
        :: at[me] == tail -> at[me] = 0; retire()
        :: else ->
            limit[me] = tail;
            at[me] = (tail - at[me] > CELLS -> tail - CELLS : at[me]);
            step[me] = SWAP
        fi
    }
    :: d_step {
        STEP(SWAP);
        if
        :: AT(at[me]).position == at[me] && CLAIMABLE(AT(at[me])) ->
            AT(at[me]).phase = CLAIMED; AT(at[me]).claimer = me; held[me] = 1 + at[me] % CELLS
        :: else
        fi;
        at[me]++;
        if
        :: held[me] || at[me] == limit[me] -> limit[me] = 0; step[me] = STORE_HEAD
        :: else
        fi
    }
    :: d_step { STEP(STORE_HEAD); head = at[me]; at[me] = 0; step[me] = (held[me] -> RUN : START) }
#define OWN cells[held[me] - 1]
    :: d_step {
        STEP(RUN);
        assert(OWN.bytes == OWN.task && OWN.task && !((ran | ended) & BIT(OWN.task)));
        ran = ran | BIT(OWN.task);
#ifdef BUG_DONE_BEFORE_RESULT
        OWN.phase = DONE;
#else
        OWN.bytes = OWN.task + ANSWER;
#endif
        step[me] = FINISH
    }
    :: d_step {
        STEP(FINISH);
        OWN.bytes = OWN.task + ANSWER; OWN.phase = DONE; OWN.claimer = 0; held[me] = 0;
        ring(PRODUCER)
    }
#if !defined(BELLS)
    :: d_step { STEP(LOOK) && head != tail; step[me] = START }
#elif defined(BUG_NO_LAST_LOOK)
    :: d_step { STEP(LOOK); step[me] = SLEEP }
#else
    :: d_step { STEP(LOOK) && head != tail; announce(me, false); step[me] = START }
    :: d_step { STEP(LOOK) && head == tail; step[me] = SLEEP }
#endif
    :: use_bells()
    od
}

active proctype first() { byte me = 0; consume() }
active proctype second() { byte me = 1; consume() }

inline halt(seat) {
    step[seat] = STOPPED; callee[seat] = 0; has_newest[seat] = false;
    if
    :: seat == PRODUCER ->
        mine = 0; scan = 0; running[0] = false; running[1] = false; no_room = false
    :: else -> at[seat % 2] = 0; limit[seat % 2] = 0; held[seat % 2] = 0
    fi
}

#define HELD_BY(index, seat) (cells[index].phase == CLAIMED && cells[index].claimer == seat)

/* After waitpid: the sweep, every bell, and a successor. */
inline replace(seat) {
#ifndef BUG_NO_SWEEP
    cells[0].phase = (HELD_BY(0, seat) -> LOST : cells[0].phase);
    cells[1].phase = (HELD_BY(1, seat) -> LOST : cells[1].phase);
#endif
    announce(seat, false);
#ifndef BELLS
    event[PRODUCER] = true;
#elif !defined(BUG_MASTER_RINGS_NOBODY)
    event[0] = event[0] || asleep[0];
    event[1] = event[1] || asleep[1];
    event[2] = event[2] || asleep[2];
#endif
    step[seat] = (seat == PRODUCER -> ADOPT : START)
}

#define HELD_TASK(index) (HELD_BY(index, stopped) -> BIT(cells[index].task) : 0)

/* The producer's timers get it past a stopped consumer. With none stopped, they may not help. */
active proctype master() {
    byte polls;
    if
    :: d_step { halt(0) }; d_step { replace(0) }
    :: d_step { halt(1) }; d_step { replace(1) }
    :: d_step { halt(PRODUCER) }; d_step { replace(PRODUCER) }
    :: d_step { halt(0); stopped = 0 }
    :: true
    fi;
    do
    :: atomic {
        timeout && stopped != NOBODY && polls < 2 * TASKS ->
        polls++;
        event[PRODUCER] = true;
        event[1] = event[1] || (asleep[1] && scan != mine)
    }
    :: timeout && (stopped == NOBODY || polls == 2 * TASKS) -> break
    od;
    assert((ended | HELD_TASK(0) | HELD_TASK(1)) == BIT(TASKS + 1) - 2);
    assert(cells[0].phase == FREE || HELD_BY(0, stopped));
    assert(cells[1].phase == FREE || HELD_BY(1, stopped))
}
