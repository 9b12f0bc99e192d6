"""Holds a history to the promises. Each check yields (kind of violation, details)."""
import bisect
import collections
import re

from chaos.history import TASK_WORKER, TLS_WORKER
from support.tls import is_tls


def kills_between(history, began, ended):
    first = bisect.bisect_left(history.kills, began, key=lambda kill: kill.ended)
    last = bisect.bisect_right(history.kills, ended, key=lambda kill: kill.began)
    return history.kills[first:last]


def takes(kill, session):
    # Until the module has met a TLS client, nothing tells which process has it.
    on_its_way = is_tls(session.scheme) and not session.counts
    if kill.role == TLS_WORKER:
        return on_its_way
    return (session.id in kill.held or session.port in kill.ports
            or (on_its_way and kill.role != TASK_WORKER))


def check_connections(history):
    """A connection ends only with its own worker, and keeps its state until then."""
    for each in history.sessions:
        name = f"{each.scheme} connection {each.id} from port {each.port}"
        kills = kills_between(history, each.proven, each.ended)
        if each.failure == "mute":
            yield "mute", f"{name} got no answer after {each.proven:.3f}"
        elif each.failure and not any(takes(kill, each) for kill in kills):
            yield "cut", f"{name} ended at {each.ended:.3f} with {each.failure}; kills: {kills}"
        if each.counts != list(range(1, len(each.counts) + 1)):
            yield "state", f"{name} counted {each.counts[:50]}"


def disorder(numbers):
    if len(set(numbers)) < len(numbers):
        return "repeat"
    if numbers != sorted(numbers):
        return "reorder"
    return "gap" if numbers and numbers[-1] - numbers[0] >= len(numbers) else None


def check_topic(history):
    """A subscriber hears each sender in order. It has heard all that was sent after it subscribed,
    and was on the bus before a message of its own that it has heard."""
    members = [each for each in history.sessions if each.subscribed]
    for reader in members:
        for sender, numbers in reader.heard.items():
            if kind := disorder(numbers):
                yield kind, f"{reader.id} heard from {sender}: {numbers[:200]}"
        if not reader.echoed:
            continue
        until = reader.said[len(reader.echoed) - 1]
        for sender in members:
            if sender.ended < reader.subscribed or sender.subscribed > until:
                continue
            first = bisect.bisect_right(sender.said, reader.subscribed) + 1
            last = bisect.bisect_left(sender.echoed, until)
            if missed := set(range(first, last + 1)).difference(reader.heard.get(sender.id, ())):
                yield "gap", f"{reader.id} missed from {sender.id}: {sorted(missed)[:50]}"


def describe(call):
    return (f"{call.method}({call.subject}) of connection {call.session.id}, {call.began:.3f} to "
            f"{call.ended:.3f}: {call.error or call.value}")


def answered(history, method):
    return [each for each in history.calls if each.method == method and each.ended]


def check_tasks(history):
    """A task runs at most once. It is lost only with the worker that had it, which loses one."""
    yield from (("rerun", f"task {task} ran {runs} times")
                for task, runs in history.runs.items() if runs > 1)
    spent = set()
    for call in answered(history, "run"):
        runs = history.runs[call.subject]
        if call.error:
            causes = {kill.began for kill in kills_between(history, call.began, call.ended)
                      if kill.role == TASK_WORKER and (kill.task == call.subject or not runs)}
            if call.error != "lost" or not causes - spent:
                yield "outcome", describe(call)
            spent.add(min(causes - spent, default=None))
        elif call.value != call.subject or not runs:
            yield "outcome", describe(call)
        elif not call.noted:
            yield "unsent", describe(call)
    for each in history.sessions:
        if len(set(each.notes)) < len(each.notes):
            yield "repeat", f"a task's note reached connection {each.id} twice"


def miscount(counted, doubtful):
    """What is wrong with the (number, call) pairs that one counter gave, if anything. `doubtful`
    calls may have counted unseen."""
    counted = sorted(counted, key=lambda pair: pair[0])
    latest, previous = 0, 0
    for number, call in counted:
        if number == previous or call.ended < latest:
            return f"repeated or out of order: {describe(call)}"
        latest, previous = max(latest, call.began), number
    if previous - len(counted) > doubtful:
        return f"reached {previous} in {len(counted)} calls and {doubtful} doubtful ones"
    return None


def doubtful(history, method):
    return [each for each in history.calls
            if each.method == method and (each.error or not each.ended)]


def check_actors(history):
    """An actor has one life at a time, which ends only with its worker, and counts each visit."""
    rooms = collections.defaultdict(lambda: collections.defaultdict(list))
    for call in answered(history, "enter"):
        if not call.error:
            rooms[call.subject][call.value[0]].append((call.value[1], call))
        elif call.error not in ("lost", "gone") or all(
                kill.role == TASK_WORKER
                for kill in kills_between(history, call.began, call.ended)):
            yield "outcome", describe(call)
    unsure = doubtful(history, "enter")
    for room, lives in rooms.items():
        order = sorted(lives)
        for life, successor in zip(order, order[1:] + [None]):
            visits = lives[life]
            spare = sum(each.subject == room and each.session.ended > life / 1e9
                        and (not successor or each.began < successor / 1e9) for each in unsure)
            if wrong := miscount(visits, spare):
                yield "actor", f"room {room}: {wrong}"
            proven = max(call.began for _, call in visits)
            if successor and not any(life in kill.held
                                     for kill in kills_between(history, proven, successor / 1e9)):
                yield "actor", f"room {room} lost life {life} between {proven:.3f} and {successor}"


def check_table(history):
    calls = answered(history, "bump")
    yield from (("table", describe(call)) for call in calls if call.error)
    counted = [(call.value, call) for call in calls if not call.error]
    if wrong := miscount(counted, len(doubtful(history, "bump"))):
        yield "table", wrong


def is_excused(history, command):
    """Nearly every command has some fault under it, so its reason must be one that fits."""
    killed = kills_between(history, command.began, command.ended)
    stopped = any(began < command.ended and ended > command.began for began, ended in history.stops)
    return (killed and "SIGKILL" in command.failure
            or stopped and re.search(r"\b(hung|is stalled)\b", command.failure))


def check_commands(history):
    """A command fails only because a process was killed or stopped under it."""
    reloaded = False
    for each in history.commands:
        if each.failure and not is_excused(history, each) and (reloaded or each.name != "rollback"):
            yield "command", str(each)
        reloaded |= not each.failure


def violations(history):
    checks = (check_connections, check_topic, check_tasks, check_actors, check_table,
              check_commands)
    return [each for check in checks for each in check(history)]
