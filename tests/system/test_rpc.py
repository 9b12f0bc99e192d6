"""MessagePack-RPC on the wire."""
import contextlib

import msgpack
import pytest

from support.build import KIB, MIB

VALUES = [
    None, True, False, 0, 127, 128, 65536, 2**32, 2**64 - 1, -1, -33, -2**31 - 1, -2**63, 1.5,
    float("inf"), "", "żółw 🐢", "s" * 32, "s" * 70000, b"", b"\x00\xff", b"b" * 70000,
    [], [1, [2, [3]]], list(range(70000)), {}, {1: "a", "b": {None: []}}, dict.fromkeys(range(20)),
    msgpack.ExtType(5, b"x"), msgpack.ExtType(127, b"y" * 300), msgpack.Timestamp(2**33, 5),
]


def nested(depth):
    return b"\x91" * depth + b"\x01"


def echo_request(packed):
    return b"\x94\x00\x01\xa4echo\x91" + packed


def assert_refused(client):
    """Nothing but errors may come before the close."""
    unpacker = msgpack.Unpacker()
    unpacker.feed(client.wait_closed())
    assert all(isinstance(error, str) and result is None for _, _, error, result in unpacker)


def test_every_type_comes_back_unchanged(server):
    client = server.rpc()
    for value in VALUES:
        assert client.call("echo", value) == value


def test_each_connection_counts_for_itself(server):
    first, second = server.rpc(), server.rpc()
    assert [each.call("count") for each in (first, first, second, first)] == [1, 2, 1, 3]


def test_errors_are_strings_led_by_a_code_and_keep_the_connection(start):
    client = start(modules=["demo", "probe"]).rpc()
    assert client.error("fault", "fail").args[0] == "failed: as asked"
    unknown = client.error("subtract", 1, 2)
    assert unknown.code == "unknown" and "subtract" in str(unknown)
    for args in [], [1], [1, 2, 3], [1, "2"], [1.5, 2], [2**64 - 1, 1], [2**63 - 1, 1]:
        assert client.error("add", *args).code == "args"
    for method in "work", "subscribe", "publish", "incr", "visit":
        assert client.error(method).args[0].startswith(f"args: {method} takes ")
    assert client.call("add", 2, -3) == -1


def test_ids_come_back_unchanged(server):
    client = server.rpc()
    for call_id in 0, 127, 2**16, 2**32 - 1, -1:  # clients that count in a C int wrap round
        client.send(msgpack.packb([0, call_id, "add", [1, 1]]))
        assert client.receive() == [1, call_id, None, 2]


def test_notifications_run_and_get_no_reply(server):
    client = server.rpc()
    client.notify("count")
    client.notify("count")
    call_id = client.begin("count")
    assert client.receive() == [1, call_id, None, 3]


def test_the_server_can_notify(start):
    client = start(modules=["probe"]).rpc()
    client.call("push", "news", {"a": 1})
    assert client.notification() == ["news", [{"a": 1}]]


def test_binary_names_work_and_stray_messages_are_ignored(server):
    client = server.rpc()
    for message in [2, b"nvim_set_client_info", [{}]], [1, 0, "confused", None], [1, 9, None, 1]:
        client.send(msgpack.packb(message))
    call_id = client.begin(b"add", 1, 2)
    assert client.receive() == [1, call_id, None, 3]


def test_a_quick_call_overtakes_a_slow_one(start, gate):
    client = start(modules=["demo", "probe"]).rpc()
    slow, quick = client.begin_all([("task_fault", gate.name), ("add", 1, 2)])
    assert client.receive() == [1, quick, None, 3]
    gate.open()
    assert client.receive() == [1, slow, None, None]


def test_replies_are_finished_after_a_half_close(server):
    client = server.rpc()
    ids = client.begin_all([("work", 50), ("add", 1, 2)])
    client.half_close()
    assert [client.result(each) for each in ids] == [50, 3]
    assert client.read_to_end() == b""


def test_sizes_around_buffer_boundaries(server):
    client = server.rpc()
    payloads = [bytes([size % 256]) * size for edge in (4 * KIB, 64 * KIB)
                for size in range(edge - 24, edge + 4)]
    for payload in payloads:
        assert client.call("echo", payload) == payload


def test_a_request_may_come_a_byte_at_a_time(server):
    client, witness = server.rpc(), server.rpc()
    value = {"key": [1.5, -70000, "text", msgpack.ExtType(1, b"abc"), b"b" * 300]}
    for byte in msgpack.packb([0, 2**20, "echo", [value]]):
        client.send(bytes([byte]))
        witness.call("pid")  # so that the worker reads each byte by itself
    assert client.result(2**20) == value


def test_many_calls_in_one_write_get_one_reply_each(server):
    client = server.rpc()
    ids = client.begin_all(("add", n, n) for n in range(3000))
    assert [client.result(each) for each in ids] == [2 * n for n in range(3000)]
    assert client.call("count") == 1 and not client.replies


def test_a_payload_of_the_default_limit_passes(server):
    payload = b"p" * (16 * MIB)
    assert server.rpc().call("echo", payload) == payload


@pytest.mark.parametrize("head", [
    b"\xc6\xff\xff\xff\xff", b"\xdb\x01\x10\x00\x00", b"\xdd\xff\xff\xff\xff",
    b"\xdf\x7f\xff\xff\xff"], ids=["binary", "string", "array", "map"])
def test_an_oversize_message_is_refused_as_soon_as_it_is_declared(server, head):
    client = server.rpc()
    client.send(echo_request(head))
    assert_refused(client)


def test_each_listener_has_its_own_limits(start):
    server = start(listen=["rpc", {"url": "rpc+unix", "max_message": "4KiB", "max_depth": 8}])
    for packed in msgpack.packb(b"x" * 8 * KIB), nested(9):
        roomy, tight = server.rpc(), server.rpc("rpc+unix")
        assert tight.call("echo", b"x" * 4 * KIB) == b"x" * 4 * KIB
        roomy.send(echo_request(packed))
        assert roomy.result(1) == msgpack.unpackb(packed)
        tight.send(echo_request(packed))
        assert tight.outcome(1).code == "toobig"


def test_sizes_around_the_limit_are_answered_up_to_one_size_and_refused_from_there(start):
    server = start(max_message="64KiB")
    passed = []
    for size in *range(64 * KIB - 2, 64 * KIB + 3), *(64 * KIB + 2**n for n in range(2, 14)):
        with server.rpc() as client:
            outcome = client.outcome(client.begin("echo", bytes(size)))
        passed.append(outcome == bytes(size))
        assert passed[-1] or outcome.code == "toobig"
    assert all(passed[:3]) and not passed[-1] and passed == sorted(passed, reverse=True)


def test_malformed_messages_harm_no_other_connection(server):
    bystander = server.rpc()
    shapes = [7, "text", [], [0], [0, 1, "add"], [3, 1, "add", []], [0, "id", "add", [1, 2]],
              [0, 1, 5, []], [0, 1, "add", 5], [0, 1, "add", [1, 2], 0], {0: 1}]
    raw = [b"\xc1", b"GET / HTTP/1.1\r\n\r\n", echo_request(b"\xc1"), echo_request(nested(50000))]
    for count, message in enumerate(raw + [msgpack.packb(each) for each in shapes], 1):
        client = server.rpc()
        client.send(message)
        with contextlib.suppress(ConnectionError):
            _, _, error, result = client.receive()
            assert isinstance(error, str) and result is None, message
        assert bystander.call("count") == count


def test_a_message_cut_short_by_a_close_is_dropped(server):
    client = server.rpc()
    client.send(msgpack.packb([0, 1, "add", [1, 2]]) + echo_request(b"\xa5ab"))
    client.half_close()
    assert client.result(1) == 3
    assert_refused(client)


def test_reading_pauses_at_the_limit_of_calls_in_flight(start, gate):
    server = start(modules=["demo", "probe"], max_calls=4)
    client = server.rpc()
    ids = client.begin_all([("task_fault", gate.name)] * 4 + [("log", "fifth")])
    gate.wait()
    assert server.rpc().call("add", 1, 2) == 3
    assert "fifth" not in server.log
    gate.open()
    assert [client.result(each) for each in ids] == [None] * 5
    assert "fifth" in server.log
