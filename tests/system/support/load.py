"""Clients that keep working while a test does something else."""
import threading
from concurrent.futures import Future

from support.wait import PATIENCE, wait_for


def background(function, *args, **options):
    """Runs a function on a thread of its own, and returns a Future."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Load:
    """Inside a `with`, repeats step(client, round) for each client on a thread of its own. Rounds
    count from 1. A step's failure is the test's."""

    def __init__(self, step, clients):
        self.rounds = [0] * len(clients)
        self._ending = False
        self._threads = [background(self._repeat, step, *each) for each in enumerate(clients)]

    def __enter__(self):
        self.advance()
        return self

    def __exit__(self, error_type, *error):
        self._ending = True
        if not error_type:
            for thread in self._threads:
                thread.result(2 * PATIENCE)

    def advance(self, rounds=2):
        """Waits until every client has finished that many more rounds."""
        goals = [done + rounds for done in self.rounds]

        def reached():
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return all(done >= goal for done, goal in zip(self.rounds, goals))

        wait_for(reached, "the load to advance", 2 * PATIENCE)

    def _repeat(self, step, index, client):
        while not self._ending:
            step(client, self.rounds[index] + 1)
            self.rounds[index] += 1


def count_up(client, expected):
    """A step for Load: the demo module's count() neither skips nor repeats."""
    counted = client.call("count")
    assert counted == expected, f"counted {counted} in round {expected}"
