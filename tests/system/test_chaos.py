"""Numbered traffic of every kind, while workers are killed and stopped and the server is deployed.

FERRY_CHAOS_SECONDS and FERRY_CHAOS_SEED choose the run. A seed fixes the order of faults and of
each client's requests, but not how the system interleaves them. The server's log is kept as
chaos-SEED.log in the build's folder.
"""
import contextlib
import os
import shutil
import threading
import time
from random import Random

import pytest

from chaos import checker, clients, faults
from chaos.history import Command, History, Journal, Kill
from support.build import BUILD, SANITIZED
from support.load import background
from support.server import module
from support.wait import wait_for

SECONDS = float(os.environ.get("FERRY_CHAOS_SECONDS", 10 if SANITIZED else 60))
SEED = os.environ.get("FERRY_CHAOS_SEED", "1")


@contextlib.contextmanager
def running(actors):
    """Runs each on a thread. Gives a function that tells whether all are still at work."""
    ending = threading.Event()
    threads = [background(each.run, ending) for each in actors]
    try:
        yield lambda: not any(each.done() for each in threads)
    finally:
        ending.set()
        for each in threads:
            each.result()


class Run:
    def __init__(self, start, folder, pause, bug=""):
        self.history = History()
        self.journal = Journal(folder / "journal", self.history)
        self.server = start(modules=["demo", module("chaos", journal=self.journal.path, bug=bug)],
                            listen=["rpc", "rpc+tls", "http", "https"], workers=2, task_workers=2)
        self.users = [clients.User(self.history, kind, self.server.url(scheme),
                                   Random(f"{SEED} {index}"), pause)
                      for index, (kind, scheme) in enumerate(clients.KINDS)]
        self.commands = faults.Commands(self.server, self.history, Random(f"{SEED} commands"))
        self.signals = faults.Signals(self.server, self.history, self.journal,
                                      Random(f"{SEED} signals"))

    def advance(self, healthy, steps):
        goals = [(user, user.steps + steps) for user in self.users]
        wait_for(lambda: not healthy() or all(user.steps >= goal for user, goal in goals),
                 "every client to be served")

    def violations(self):
        self.journal.catch_up()
        return checker.violations(self.history)


@pytest.mark.timeout(SECONDS + 180)
def test_nothing_is_lost_but_what_a_killed_worker_held(start, folder, stack):
    run = Run(start, folder, pause=0.06)
    stack.callback(shutil.copy, run.server.log_path, BUILD / f"chaos-{SEED}.log")
    print(f"times count from {time.time() - time.monotonic():.3f} in Unix time")
    run.server.expect_errors(r"worker \d+ .*(signal 9|SIGKILL|Killed)",
                             r"(reload|rollback|upgrade) .*(failed|refused)")
    with running(run.users) as served:
        with running([run.signals, run.commands]) as disturbed:
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline and served() and disturbed():
                time.sleep(0.25)
        run.commands.give("reload")
        run.advance(served, 3)
    print(f"seed {SEED}, {SECONDS:g} s: {run.history.summary()}")
    assert run.history.kills and run.history.stops
    found = run.violations()
    assert not found, "\n".join(f"{kind}: {details}" for kind, details in found[:20])


@pytest.mark.parametrize("bug, kind", [
    ("", None), ("close", "cut"), ("state", "state"), ("gap", "gap"), ("repeat", "repeat"),
    ("reorder", "reorder"), ("rerun", "rerun"), ("lost", "outcome"), ("unsent", "unsent"),
    ("reset", "actor"), ("table", "table"), ("refuse", "command")])
def test_the_checker_finds_a_planted_bug(start, folder, bug, kind):
    run = Run(start, folder, pause=0.002, bug=bug)
    run.server.expect_errors("reload failed")
    with running(run.users) as served:
        run.advance(served, 8)
        if bug in ("", "state", "refuse"):
            run.commands.give("reload")
            run.advance(served, 2)
    kinds = {found for found, _ in run.violations()}
    assert kind in kinds if bug else not kinds


@pytest.mark.parametrize("reason, kinds", [("io worker 7 was killed by SIGKILL", []),
                                           ("a restore failed", ["command"])])
def test_a_fault_under_a_deploy_excuses_no_other_failure(reason, kinds):
    history = History()
    history.kills.append(Kill(7, "io", 2, 3, set(), set(), None))
    history.stops.append((2, 3))
    history.commands.append(Command("reload", 1, 4, reason))
    assert [kind for kind, _ in checker.violations(history)] == kinds


def test_the_checker_finds_a_mute_connection(start, folder):
    run = Run(start, folder, pause=0.002, bug="mute")
    run.users[0].patience = 0.2
    with running(run.users[:1]):
        wait_for(lambda: any(each.failure for each in run.history.sessions), "a client to give up")
    assert {kind for kind, _ in run.violations()} == {"mute"}
    run.server.kill(*run.server.pids())  # paused, it cannot notice that the client has left
