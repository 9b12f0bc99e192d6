"""What a connection takes along when it moves, and when it moves."""
import re
import time

import msgpack

from support import process
from support.build import KIB, MIB, scaled
from support.client import frame, pattern
from support.counter import Counter, counters, generations, release
from support.load import Load, background
from support.wait import wait_for


def test_state_moves_and_no_open_or_close_hook_runs(start):
    server = start(**release())
    clients = counters(server, 5)
    server.reload()
    server.reload()
    server.settle()
    assert generations(clients) == [3] * 5
    assert {(each["opens"], each["moves"]) for each in map(Counter.describe, clients)} == {(1, 2)}
    assert "counter: closed" not in server.log


def test_a_message_that_is_half_received_is_finished_by_the_new_worker(start):
    server = start(modules=["demo", "example_lines"], listen=["rpc", "frames", "line-echo"])
    large = pattern(3 * MIB)
    exchanges = [("rpc", msgpack.packb([0, 1, "echo", [value]]), msgpack.packb([1, 1, None, value]))
                 for value in ({"a": [1, [2, "three"]]}, large)]
    exchanges += [("frames", frame(each), frame(each)) for each in (b"abc", large)]
    exchanges += [("line-echo", b"a line\n", b"a line\n")]
    cases = [(server.connect(scheme), sent, expected, cut) for scheme, sent, expected in exchanges
             for cut in (2, len(sent) // 2, len(sent) - 1)]
    for client, sent, _, cut in cases:
        client.send(sent[:cut])
    server.wait_connections(len(cases))
    server.reload()
    server.settle()
    for client, sent, expected, cut in cases:
        client.send(sent[cut:])
        assert client.read(len(expected)) == expected


def test_unsent_output_moves_and_the_old_worker_exits(start):
    server = start(**release())
    [client], [old] = counters(server, 1, window=16 * KIB), server.pids()
    client.send(b"blob %d\n" % (24 * MIB))
    received = client.read(1000)
    client.send(b"describe\n")
    client.half_close()
    for _ in range(2):
        server.reload()
        assert server.rpc().call("add", 1, 2) == 3
        received += client.read(MIB)
    process.wait_gone(old)
    assert received + client.read(24 * MIB - len(received)) == pattern(24 * MIB)
    assert b'"generation": 3' in client.read_to_end()


def test_a_closing_connection_still_delivers_everything(start):
    server = start(modules=["shell"], listen=["shell"], high_water="32MiB")
    client = server.connect("shell", window=16 * KIB)
    client.send(b"blob %d\nclose\n" % (12 * MIB))
    first = client.read(1)
    server.reload()
    assert first + client.read_to_end() == pattern(12 * MIB)


def test_a_timer_fires_once_at_its_own_deadline(start):
    server = start(**release())
    [client] = counters(server, 1)
    delay = scaled(1000, 3000)
    asked = int(client.ask(f"push {delay}"))
    time.sleep(delay / 3000)
    server.reload()
    word, fired = client.read_line().split()
    assert word == "push" and asked + delay <= int(fired) < client.describe()["moved_at"] + delay
    server.reload()
    assert generations([client]) == [3]


def test_ticks_neither_stop_nor_double(start):
    server = start(**release())
    [client] = counters(server, 1)
    began, periods = int(client.ask("tick 20")), []
    for generation in 2, 3, 4:
        server.reload()
        client.send(b"describe\n")
        while (line := client.read_line()).startswith("tick"):
            periods.append((int(line.split()[1]) - began) // 20)
        assert f'"generation": {generation}' in line
        periods.append((int(client.read_line().split()[1]) - began) // 20)
    assert periods == sorted(set(periods))


def test_a_pause_moves(start):
    server = start(**release())
    [client] = counters(server, 1)
    client.ask("pause 500\ncount")
    server.reload()
    assert client.read_line().startswith("resumed")
    assert client.read_line() == "2"


def test_run_time_edits_to_the_pipeline_move(start):
    server = start(modules=["counter", "shell"], listen=["counter", "shell"])
    edited, plain = counters(server, 2)
    replaced = server.connect("shell")
    replaced.send(b"triples\nabcd")
    assert edited.ask("stars") == "ok*" and replaced.read_line() == "? abc"
    server.reload()
    assert (edited.ask("count"), plain.ask("count")) == ("2*", "3")
    replaced.send(b"ef")
    assert replaced.read_line() == "? def"


def test_the_peers_address_moves(start):
    server = start(modules=["probe"])
    client = server.rpc()
    peer = client.call("peer")
    server.reload()
    assert (client.call("peer"), client.call("generation")) == (peer, 2)


def test_the_idle_clock_moves_and_a_slow_download_is_not_idle(start):
    server = start(**release(), idle_timeout="1500ms")
    began = time.monotonic()
    silent, reader = counters(server, 2, window=64 * KIB)
    closing = background(lambda: (silent.read_to_end(), time.monotonic() - began >= 1.45))
    reader.send(b"blob %d\n" % (16 * MIB))
    received = bytearray()

    def sip(client, _):
        received.extend(client.read(16 * KIB))
        time.sleep(0.01)

    def reload_slowly():
        server.reload()
        time.sleep(0.2)
        return closing.done()

    with Load(sip, [reader]):
        wait_for(reload_slowly, "the idle limit")
    assert closing.result() == (b"", True)
    assert received + reader.read(16 * MIB - len(received)) == pattern(16 * MIB)
    reader.count()


def test_a_pending_future_keeps_its_connection_in_service_on_the_old_worker(start):
    server = start(**release())
    pinned, free = counters(server, 2)
    old = pinned.pid
    pinned.ask("pin")
    server.reload()
    assert generations([pinned, free]) == [1, 2]
    server.reload()
    assert generations([pinned, free]) == [1, 3]
    pinned.ask("unpin")
    process.wait_gone(old)
    assert generations([pinned, free]) == [3, 3]


def test_a_connection_that_stays_pinned_is_closed_after_the_drain_deadline(start):
    server = start(**release(), drain_timeout="300ms", stop_timeout="10m")
    [pinned] = counters(server, 1)
    pinned.ask("pin")
    server.reload()
    assert pinned.read_to_end() == b""
    assert server.counter("closed_deadline") == 1


def test_a_connection_with_calls_always_in_flight_moves(start):
    server = start(task_workers=2)
    client, [old] = server.rpc(), server.pids()
    in_flight = client.begin_all([("work", 3)] * 4)

    def overlap(client, number):
        in_flight.append(client.begin("work", 3))
        assert client.result(in_flight.pop(0)) == 3 and client.call("count") == number

    with Load(overlap, [client]) as load:
        server.reload()
        process.wait_gone(old)
        load.advance()


def test_tasks_from_before_and_after_a_reload_each_answer_their_caller_once(start, gate):
    server = start(modules=["demo", "tasks"], task_workers=2)

    def ask(numbers):
        clients = [server.rpc() for _ in numbers]
        ids = [client.begin("await", ["task", "raise", gate.name, number])
               for client, number in zip(clients, numbers)]
        assert all(client.call("pid") for client in clients)
        return list(zip(clients, ids))

    calls = ask(range(100))
    server.reload()
    calls += ask(range(100, 200))
    gate.open()
    assert [client.result(call_id) for client, call_id in calls] == list(range(200))
    server.settle()
    assert all(client.call("count") == 1 and not client.replies for client, _ in calls)
    assert len(gate.arrivals()) == 200


def test_queued_tasks_survive_a_reload_and_an_old_task_workers_death(start, gate, folder):
    server = start(modules=["demo", "tasks"], max_calls=2000)
    client, notes = server.rpc(), folder / "notes"
    interrupted = client.begin("await", ["task", "raise", gate.name])
    ids = client.begin_all(("await", ["task", "note", str(notes), n]) for n in range(1000))
    client.call("pid")
    server.wait_status(lambda status: any((each["tasks"], each["queued"]) == (1001, 1000)
                                          for each in status["workers"]), "the gauges to rise")
    server.reload()
    server.kill(gate.wait())
    assert client.outcome(interrupted).code == "lost"
    assert [client.result(each) for each in ids] == list(range(1000))
    assert notes.read_text().split() == [str(n) for n in range(1000)]
    status = server.settle()
    assert {(each["tasks"], each["queued"]) for each in status["workers"]} == {(0, 0)}
    assert status["counters"]["tasks_lost"] == 1


def test_a_worker_kept_by_one_long_task_idles_and_reads_nobody_elses_bytes(start, gate):
    server = start(modules=["demo", "probe", "counter"], listen=["rpc", "counter"])
    waiting, busy, [old] = server.rpc(), counters(server, 4), server.pids()
    call_id = waiting.begin("task_fault", gate.name)
    gate.wait()
    with Load(Counter.count, busy) as load:
        server.reload()
        wakeups, cpu = process.wakeups(old), process.cpu_seconds(old)
        load.advance(500)
        assert process.wakeups(old) - wakeups < 100 and process.cpu_seconds(old) - cpu < 0.05
    assert process.descriptors(old).count("socket:TCP") == 1
    gate.open()
    assert waiting.result(call_id) is None


def test_thousands_of_connections_move(start):
    server = start(workers=2)
    clients = [server.rpc() for _ in range(scaled(900, 15000))]
    for count in 1, 2:
        ids = [client.begin("count") for client in clients]
        assert {client.result(each) for client, each in zip(clients, ids)} == {count}
        assert re.search(rf"\b{len(clients)}\b", server.reload())


def test_a_connection_that_waits_for_its_own_close_is_reported_as_staying(start):
    server = start(**release(), drain_timeout="10m", task_timeout="10m")
    [client] = counters(server, 1)
    client.ask("await close")
    assert "1 stayed (pinned by a future from ferry_closed)" in server.reload()
    assert generations([client]) == [1]
