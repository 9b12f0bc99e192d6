"""The redis-bridge module, with a real Redis, and two servers behind a real HAProxy."""
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import process
from support.build import MIB, SANITIZED
from support.client import Rpc
from support.peers import Peer, Redis, Wire, haproxy
from support.server import module
from support.wait import wait_for


class Site:
    """A server with a bridge, its own wire to Redis, and a subscriber to "news"."""

    def __init__(self, start, stack, redis, server=(), **settings):
        self.wire = Wire(stack, redis.path)
        self._settings = {"url": self.wire.url("redis"), "password": redis.PASSWORD,
                          "topics": ["news", "weather"]}
        self.server = start(modules=self.modules(**settings), workers=2,
                            **{"listen": ["rpc+unix"]} | dict(server))
        self.server.kept_descriptors = 2
        stack.callback(self.stop)
        self.client = self.server.rpc("rpc+unix")
        self.client.call("subscribe", "news")

    def modules(self, **changes):
        self._settings = {key: value for key, value in (self._settings | changes).items()
                          if value is not None}
        return ["demo", "whoami", module("redis-bridge", **self._settings)]

    def stop(self):
        self.server.close_clients()
        assert not self.server.running or self.server.stop() == 0

    def status(self):
        return self.client.call("redis_bridge_status")

    def wait(self, **wanted):
        wait_for(lambda: wanted.items() <= self.status().items(),
                 lambda: f"{wanted} in {self.status()}")
        return self

    def publish(self, values, topic="news"):
        for call in self.client.begin_all([("publish", topic, value) for value in values]):
            self.client.result(call)

    def hear(self, values):
        values = list(values)
        assert [self.client.notification()[1][0] for _ in values] == values


@pytest.fixture
def redis(stack, folder):
    return Redis(stack, folder)


@pytest.fixture
def site(start, stack, redis):
    return lambda **settings: Site(start, stack, redis, **settings)


@pytest.fixture
def two(site):
    return site().wait(connected=True), site().wait(connected=True)


def hear_nothing_more(*sites):
    """A repeat or an echo would come before a later message from each server."""
    for speaker in sites:
        speaker.publish(["last"])
        for each in sites:
            each.hear(["last"])


def test_each_message_reaches_both_servers_once(two, redis):
    a, b = two
    values = [*range(2000), {"nested": [None, 1.5, b"\0\r\n"]}, "x" * 500_000]
    a.publish(values)
    a.hear(values)
    b.hear(values)
    hear_nothing_more(a, b)
    assert redis.ask("XLEN", "ferry") == str(len(values) + 2)
    b.wait(sent=1, received=len(values) + 1, dropped=0, missed=0, backlog=0)


def test_other_topics_and_the_past_stay_where_they_are(site):
    a = site(topics=["news", "local"]).wait(connected=True)
    a.publish(["past"])
    a.hear(["past"])
    a.wait(sent=1)
    b = site().wait(connected=True)
    b.client.call("subscribe", "local")
    b.client.call("subscribe", "weather")
    a.publish([1], "local")
    a.publish([2], "weather")
    hear_nothing_more(a, b)


def test_a_batch_whose_reply_was_lost_is_not_repeated(two, redis):
    a, b = two
    a.wire.loses_replies = True
    a.publish(range(10))
    b.hear([0])  # Redis has it, and the sender does not know
    assert a.status()["backlog"] == 10
    a.wire.cut()
    a.hear(range(10))
    b.hear(range(1, 10))
    hear_nothing_more(a, b)
    assert redis.ask("XLEN", "ferry") == "12"


def test_local_delivery_goes_on_and_the_rest_waits_through_an_outage_and_a_reload(two):
    a, b = two
    a.wire.cut(stays_down=True)
    a.wait(connected=False)
    a.publish(range(100))
    a.hear(range(100))
    b.publish(["meanwhile"])
    b.hear(["meanwhile"])
    a.server.wait_log("Redis is out of reach")
    a.server.reload()
    a.server.settle()
    a.wire.up = True
    b.hear(range(100))
    a.hear(["meanwhile"])
    hear_nothing_more(a, b)


def test_a_silent_connection_is_given_up(site):
    a, b = site(timeout="300ms").wait(connected=True), site().wait(connected=True)
    a.wire.loses_replies = True
    a.publish(range(3))
    a.server.wait_log("Redis is out of reach")
    a.wire.cut()
    a.hear(range(3))
    b.hear(range(3))
    hear_nothing_more(a, b)


def test_the_backlog_moves_while_connecting_hangs(stack, site):
    b = site().wait(connected=True)
    a = site(url=Peer(stack).jam().url("redis"),
             server={"connect_timeout": "300ms", "drain_timeout": "1h"})
    a.publish(range(10))
    a.server.reload(modules=a.modules(url=a.wire.url("redis")), connect_timeout=None)
    a.server.settle()
    b.hear(range(10))


def test_a_full_backlog_drops_the_newest_and_says_so(site):
    a, b = site(max_backlog=1300, max_message=100), site().wait(connected=True)
    a.wait(connected=True).publish(["x" * 100])
    a.wire.cut(stays_down=True)
    a.wait(connected=False).publish(range(120))  # 13 bytes each
    a.wait(backlog=100, dropped=21)
    a.server.wait_log(r"\d+ messages were past max_backlog")
    a.server.reload()
    wanted = {"redis_bridge_dropped": 21, "redis_bridge_backlog": 100}
    a.server.wait_status(lambda status: wanted.items() <= status["metrics"].items(), wanted)
    a.wire.up = True
    b.hear(range(100))
    a.hear(["x" * 100, *range(120)])
    hear_nothing_more(a.wait(backlog=0), b)


def test_the_stream_is_bounded_and_a_reader_counts_what_it_missed(site, redis):
    a, b = site(max_stream=50).wait(connected=True), site().wait(connected=True)
    b.wire.cut(stays_down=True)
    b.wait(connected=False)
    a.publish(range(200))
    a.wait(sent=200)
    assert redis.ask("XLEN", "ferry") == "50"
    b.wire.up = True
    b.hear(range(150, 200))
    b.wait(missed=150)
    b.server.wait_log("150 messages were gone from the stream")


def test_large_messages_are_caught_up_with_a_few_at_a_time(two):
    a, b = two
    b.wire.cut(stays_down=True)
    b.wait(connected=False)
    before = {pid: process.memory(pid, "VmHWM") for pid in b.server.pids()}
    for _ in range(20):
        a.publish([bytes(1_000_000)] * 5, "weather")
        a.wait(backlog=0)
    b.wire.up = True
    b.wait(received=100, missed=0)  # none of these calls is refused as busy
    growth = max(process.memory(pid, "VmHWM") - before[pid] for pid in before)
    assert SANITIZED or growth < 100 * MIB


def test_a_read_that_is_sized_for_small_messages_does_not_take_in_many_large_ones(two, redis):
    a, b = two
    for _ in range(2):
        a.publish(range(1000))  # its reads grow to their largest count
    b.hear([*range(1000)] * 2)
    before = {pid: process.memory(pid, "VmHWM") for pid in b.server.pids()}
    redis.ask("EVAL", "local text = string.rep('x', 1000000) for i = 1, 100 do "
              "redis.call('XADD', KEYS[1], '*', 'foreign', text) end", "1", "ferry")
    a.publish(["after"])
    b.hear(["after"])
    b.wait(malformed=100, missed=0, disconnects=0)
    growth = max(process.memory(pid, "VmHWM") - before[pid] for pid in before)
    assert SANITIZED or growth < 40 * MIB
    assert "out of reach" not in b.server.log


def test_foreign_entries_are_skipped_and_counted(two, redis):
    a, b = two
    redis.ask("XADD", "ferry", "*", "some", "thing")
    redis.ask("XADD", "ferry", "*", "number", "x", "origin", "", "topic", "news", "values", "Ü")
    hear_nothing_more(a, b)
    a.wait(malformed=2)


def test_it_goes_on_when_redis_comes_back_empty(two, redis):
    a, b = two
    hear_nothing_more(a, b)
    a.wait(backlog=0), b.wait(backlog=0)
    redis.kill()
    a.wait(connected=False).publish(range(5))
    redis.start()
    a.hear(range(5))
    b.hear(range(5))
    hear_nothing_more(a, b)


@pytest.mark.parametrize("command", ["set", "xadd", "xtrim"])
def test_a_forbidden_command_neither_repeats_nor_loses_a_message(site, redis, command):
    redis.ask("ACL", "SETUSER", "bridge", "on", ">other", "~ferry*", "+eval", "+get", "+set",
              "+xadd", "+xtrim", "+xread", "+xrevrange", f"-{command}")
    a = site(user="bridge", password="other").wait(connected=True)
    b = site().wait(connected=True)
    a.publish(["once"])
    wait_for(lambda: a.status()["disconnects"] >= 3, "a few attempts")
    redis.ask("ACL", "SETUSER", "bridge", f"+{command}")
    a.hear(["once"])
    b.hear(["once"])
    hear_nothing_more(a, b)


def test_nothing_counts_as_missed_when_redis_comes_back_from_a_snapshot(two, redis):
    a, b = two
    hear_nothing_more(a, b)
    redis.ask("SAVE")
    hear_nothing_more(a, b)
    a.wait(backlog=0), b.wait(backlog=0)
    redis.kill()
    redis.start()
    hear_nothing_more(a, b)
    assert a.status()["missed"] == b.status()["missed"] == 0


def test_a_reload_changes_the_password_and_the_topics(site, redis):
    a, b = site(password="wrong", topics=["weather"]), site().wait(connected=True)
    a.server.wait_log("out of reach: WRONGPASS")
    redis.ask("ACL", "SETUSER", "bridge", "on", ">other", "~*", "+@all")
    a.server.reload(modules=a.modules(url=f"redis+unix://{redis.path}", user="bridge",
                                      password="other", topics=["news"]))
    a.server.settle()
    a.wait(connected=True).publish(["not bridged any more"], "weather")
    hear_nothing_more(a, b)
    a.wait(sent=1, backlog=0)
    assert "wrong" not in a.server.log


def test_a_redis_with_no_password_needs_none(site, redis):
    redis.ask("CONFIG", "SET", "requirepass", "")
    hear_nothing_more(*[site(password=None).wait(connected=True) for _ in range(2)])


def test_a_server_whose_replies_make_no_sense_is_given_up(stack, site):
    peer = Peer(stack).listen()
    a = site(url=peer.url("redis"))
    a.publish(["unsent"])
    for command in b"EVAL", b"XREAD":
        links = {}
        for link in peer.accept(), peer.accept():
            link.recv(4096)
            link.sendall(b"+OK\r\n")
            request = link.recv(4096)
            if b"XREVRANGE" in request:
                link.sendall(b"*0\r\n")
                request = link.recv(4096)
            links[command in request] = link
        links[True].sendall(b"+nonsense\r\n")
        with pytest.raises(ConnectionResetError):
            links[True].recv(1)
        links[False].close()
    a.server.wait_log("its reply to a batch makes no sense")
    a.wait(backlog=1, sent=0)
    a.stop()
    assert "stopping with 1 messages that Redis has not taken" in a.server.log


def test_a_graceful_stop_delivers_the_backlog(two):
    a, b = two
    a.publish(range(20_000))
    a.stop()
    b.hear(range(20_000))


def test_it_starts_again_after_a_crash(two):
    a, b = two
    a.server.kill(*a.server.pids())
    a.server.wait_log("redis-bridge: its worker crashed")
    a.server.settle()
    a.client = a.server.rpc("rpc+unix")
    a.client.call("subscribe", "news")
    hear_nothing_more(a.wait(connected=True), b)


@pytest.mark.parametrize("settings, fault", [
    ({"url": "127.0.0.1:1"}, 'it needs a "url"'),
    ({"url": "redis://secret@localhost:1"}, "cannot hold a user or a password"),
    ({"topics": []}, 'it needs a list of "topics"'),
    ({"max_stream": 0}, '"max_stream" must be from 1'),
    ({"topics": ["x" * 1025]}, "of 1024 bytes each"),
    ({"stream": "x" * 257}, "must have 1 to 256 bytes"),
    ({"user": "x"}, '"user" needs a "password"'),
])
def test_bad_settings_are_refused(prepare, settings, fault):
    good = {"url": "redis://127.0.0.1:1", "topics": ["news"]}
    result = prepare(modules=[module("redis-bridge", **good | settings)]).check()
    assert result.returncode and fault in result.output and "secret" not in result.output


def test_two_servers_behind_haproxy_through_reloads_and_cuts(site, stack, folder):
    behind = {"listen": ["rpc+unix", {"url": "rpc", "proxy_protocol": True}]}
    sites = [site(server=behind).wait(connected=True) for _ in range(2)]
    port = stack.enter_context(haproxy(folder, [each.server.url() for each in sites]))
    clients = []
    for number in range(4):
        source = f"127.0.0.{10 + number}"
        clients.append(stack.enter_context(Rpc(f"rpc://127.0.0.1:{port}", source=source)))
        assert clients[-1].call("whoami") == source
        assert clients[-1].call("pid") in sites[number % 2].server.pids()
    publishers, subscribers, done = clients[:2], clients[2:], threading.Event()
    for each in subscribers:
        each.call("subscribe", "weather")

    def publish(who):
        count = 0
        while not done.wait(0.002):
            calls = [("publish", "weather", [who, count + n]) for n in range(10)]
            for call in publishers[who].begin_all(calls):
                publishers[who].result(call)
            count += len(calls)
        publishers[who].call("publish", "weather", [who, None])
        return count

    with ThreadPoolExecutor() as pool:
        counts = [pool.submit(publish, who) for who in range(2)]
        try:
            for each in sites * 4:
                each.server.reload()
                each.server.settle()
                each.wait(connected=True).wire.cut()
                received = each.status()["received"]
                wait_for(lambda: each.status()["received"] > received + 100, "more messages")
        finally:
            done.set()
    for each in subscribers:
        heard = [], []
        while not all(numbers[-1:] == [None] for numbers in heard):
            who, number = each.notification()[1][0]
            heard[who].append(number)
        assert list(heard) == [[*range(count.result()), None] for count in counts]
    assert [each.call("whoami") for each in clients] == [f"127.0.0.{n}" for n in range(10, 14)]
    assert all(each.status()["disconnects"] >= 4 for each in sites)
