"""What a moved connection gets when the new code has other handlers or state versions."""
import re

import pytest

from support.counter import counters, generations, release


def assert_unchanged(server, clients):
    assert generations(clients) == [1] * len(clients)
    assert server.settle()["generation"] == 1


def test_state_travels_in_the_highest_version_that_both_sides_know(start):
    server = start(**release(version=1))
    [client] = counters(server, 1)
    for newest, travelled in (2, 1), (3, 2), (3, 3), (2, 2):
        server.reload(**release(version=newest, min_version=1))
        client.count()
        assert client.describe()["version"] == travelled


def test_state_survives_a_new_version_and_the_rollback(start):
    server = start(**release(version=1))
    clients = counters(server, 3)
    server.reload(**release(version=2, min_version=1))
    clients += counters(server, 2)
    server.succeeds("rollback")
    assert generations(clients) == [3] * 5


def test_no_common_version_fails_the_reload(start):
    server = start(**release(version=1))
    clients = counters(server, 3)
    assert re.search("counter.*version", server.reload_fails(**release(version=2)))
    assert_unchanged(server, clients)


def test_a_rollback_that_could_not_carry_state_is_refused(start):
    server = start(**release(version=1))
    server.reload(**release(version=2))  # nobody is connected, so no state is in the way
    clients = counters(server, 3)
    assert "version" in server.fails("rollback")
    assert generations(clients) == [2] * 3


def test_a_renamed_handler_gets_the_state_of_the_one_it_was(start):
    server = start(**release())
    clients = counters(server, 3)
    server.reload(**release(name="tally", was="counter", handlers="lines tally"))
    assert generations(clients) == [2] * 3
    server.succeeds("rollback")
    assert generations(clients) == [3] * 3


def test_an_added_handler_is_opened_with_zeroed_state(start):
    server = start(**release())
    [client] = counters(server, 1)
    server.reload(**release(handlers="lines greeter stars counter"))
    assert client.read_line() == "hello 0"
    assert client.ask("count") == "2*"


def test_a_dropped_handler_without_state_passes_its_undecoded_bytes_on(start):
    server = start(**release(handlers="pairs lines counter"))
    client = server.connect("counter")
    client.send(b"count\ncou")
    assert client.read_line() == "1"
    server.reload(**release())
    assert client.ask("nt") == "2"


def test_dropping_a_handler_with_state_needs_force_and_discards_the_state(start):
    server = start(**release())
    [client] = counters(server, 1)
    reason = server.reload_fails(**release(name="tally", handlers="lines tally"))
    assert "counter" in reason and "--force" in reason
    assert_unchanged(server, [client])
    server.reload("--force")
    client.counted = 0
    assert generations([client]) == [server.generation()]


def test_dropping_a_handler_with_a_timer_needs_force(start):
    server = start(**release(handlers="lines alarm counter"))
    clients = counters(server, 2)
    assert "alarm" in server.reload_fails(**release())
    assert_unchanged(server, clients)
    server.reload("--force")
    assert generations(clients) == [server.generation()] * 2


@pytest.mark.parametrize("changes", [{"version": 2}, {"pipeline": "tally"}],
                         ids=["no common version", "pipeline dropped"])
def test_with_force_what_cannot_move_stays_and_the_rest_moves(start, changes):
    server = start(**release())
    stuck, movable = counters(server, 3), server.rpc()
    old = movable.call("pid")
    assert "counter" in server.reload_fails(**release(**changes))
    assert_unchanged(server, stuck)
    assert movable.call("pid") == old
    assert re.search(r"\b3 stay.*counter", server.reload("--force"), re.S)
    assert generations(stuck) == [1] * 3 and movable.call("pid") != old


def test_state_that_stays_is_served_by_the_old_worker_until_its_client_leaves(start):
    server = start(**release(state="stays"))
    staying = counters(server, 3)
    assert re.search(r"\b3 stay.*counter", server.reload(), re.S)
    assert generations(staying + counters(server, 1)) == [1, 1, 1, 2]
    assert [each["state"] for each in server.workers() if each["generation"] == 1] == ["retiring"]
    for client in staying:
        client.close()
    server.settle()


def test_what_stays_is_closed_cleanly_at_the_drain_deadline(start):
    server = start(**release(state="stays"), drain_timeout="300ms", task_timeout="100ms")
    [client] = counters(server, 1)
    server.reload()
    assert client.read_to_end() == b""
    server.wait_log("counter: closed")


def test_scratch_state_is_zero_again(start):
    server = start(**release(state="scratch"))
    [client] = counters(server, 1)
    server.reload()
    client.counted = 0
    assert generations([client]) == [2]


def test_connections_that_an_earlier_reload_deferred_are_compared_too(start):
    server = start(**release())
    [pinned] = counters(server, 1)
    pinned.ask("pin")
    server.reload()
    assert "versions" in server.reload_fails(**release(version=2))
    server.reload("--force")
    server.reload()
    assert generations([pinned]) == [1]
    pinned.ask("unpin")


def test_connections_that_an_earlier_reload_deferred_need_room_too(start):
    server = start(**release())
    pinned = counters(server, 3)
    for client in pinned:
        client.ask("pin")
    server.reload()
    later = counters(server, 2)
    assert "room for 4 of the 5" in server.reload_fails(max_connections=4)
    server.reload(max_connections=5)
    for client in pinned:
        client.ask("unpin")
    server.settle()
    assert set(generations(pinned + later)) == {3}
