"""WebSocket: the handshake, the API, and the kinds of case that the Autobahn suite has."""
import msgpack
import pytest
import websockets

from support.build import MIB
from support.client import pattern
from support.web import (BINARY, CLOSE, CONTINUATION, PING, PONG, TEXT, close_frame, connect,
                         fragments, frame, plain_and_tls, real_socket, run, upgrade)


@pytest.fixture
def server(start):
    return start(modules=["demo", "web"], listen=["http", "https", "fronted"], workers=2,
                 dispatch="round-robin")


@pytest.fixture
def echo(server):
    """echo() opens a socket that echoes."""
    return lambda scheme="http": connect(server, scheme).open_socket("/ws/echo")


@plain_and_tls
def test_a_real_client_talks_pings_and_closes(server, scheme):
    @run
    async def talk():
        async with real_socket(server, scheme, "/ws/echo") as client:
            for message in "", "héllo 🚢", b"", pattern(16 * MIB), "é" * (8 * MIB):
                await client.send(message)
                assert await client.recv() == message
            await client.send(["frag", "ments"])
            assert await client.recv() == "fragments"
            await (await client.ping(b"there?"))
        assert client.close_code == 1000
        async with real_socket(server, scheme, "/socket", subprotocols=["v1", "v2"]) as client:
            assert client.subprotocol == "v2"
            await client.send("close 4321")
            with pytest.raises(websockets.ConnectionClosedError, match="4321.*asked"):
                await client.recv()


def test_a_bad_handshake_is_refused_and_the_connection_stays_http(server):
    client = connect(server)
    for status, headers in [
        (426, {"Upgrade": None}), (426, {"Upgrade": "h2c"}), (426, {"Connection": "keep-alive"}),
        (426, {"Sec_WebSocket_Version": 8}), (426, {"Sec_WebSocket_Version": None}),
        (400, {"Sec_WebSocket_Key": None}), (400, {"Sec_WebSocket_Key": "c2hvcnQ="}),
        (400, {"Sec_WebSocket_Key": "!" * 22 + "=="}), (400, {"Sec_WebSocket_Key": "A" * 24}),
        (400, {"body": b"body"}), (405, {"method": "POST"}),
    ]:
        client.send(upgrade("/socket", **headers))
        response = client.response()
        assert response.status == status, headers
        assert status != 426 or response.headers["sec-websocket-version"] == "13"
    client.open_socket("/socket", Connection="keep-alive, UPGRADE", Upgrade="WebSocket",
                       Sec_WebSocket_Protocol="V2, v3",
                       Sec_WebSocket_Extensions="permessage-deflate")
    assert not {"sec-websocket-protocol", "sec-websocket-extensions"} & {*client.accepted.headers}


@plain_and_tls
def test_another_origin_is_refused_unless_allowed(server, scheme):
    for origin, status in [("https://test", 101), ("http://TEST", 101 if scheme == "http" else 403),
                           ("https://friend.example", 101), ("https://friend.example.evil", 403),
                           ("https://test:81", 403), ("https://test.evil", 403), ("null", 403),
                           ("", 403), ("file://test", 403)]:
        client = connect(server, scheme)
        client.send(upgrade("/socket", Origin=origin))
        assert client.read_head().status == status, origin


def test_a_task_may_decide_and_early_frames_wait_for_it(server, gate):
    client = connect(server)
    client.send(upgrade("/socket/ask/no"))
    assert client.response().status == 401
    client.send(upgrade(f"/socket/ask/yes?gate={gate.name}") + frame(TEXT, b"early"))
    gate.wait()
    client.say("meanwhile")
    gate.open()
    assert client.read_head().status == 101
    assert [client.read_text(), client.read_text()] == ["1 early 1", "2 meanwhile 1"]


def test_a_handle_writes_and_closes_from_another_worker(server):
    first, second = (connect(server).open_socket("/socket") for _ in range(2))
    handle = int(first.say("handle").read_text())
    second.say(f"send {handle}").say(f"end {handle}")
    assert first.read_text() == "through the handle"
    first.expect_close(1000)


def test_writes_are_sound_text_until_the_module_asks_for_binary(server):
    client = connect(server).open_socket("/socket")
    assert client.say("junk").read_text() == "invalid"
    assert client.say("binary").say("junk").read_frame() == (BINARY, b"\xff")


def test_rpc_runs_behind_a_websocket(server):
    client = connect(server).open_socket("/socket/rpc")
    client.send(frame(BINARY, msgpack.packb([0, 1, "add", [2, 3]])))
    assert client.read_frame() == (BINARY, msgpack.packb([1, 1, None, 5]))


def test_the_module_learns_how_each_socket_ended(server):
    for end, logged in [(lambda client: client.send(close_frame(4000, b"bye")), r"4000 \[bye\]"),
                        (lambda client: client.send(frame(CLOSE)), "1005"),
                        (lambda client: client.close(), "1006"),
                        (lambda client: client.say("fail").expect_close(1011), "1011")]:
        end(connect(server).open_socket("/socket?log"))
        server.wait_log(f"socket closed: {logged}")


def test_a_peer_that_answers_no_ping_is_closed(start):
    server = start(listen=["http"], ping_interval="30ms")
    client = connect(server).open_socket("/ws/echo")
    while (received := client.read_frame()) == (PING, b""):
        continue
    assert received == (CLOSE, b"\x03\xf3no answer to a ping")
    assert server.counter("closed_ping") == 1


@pytest.mark.parametrize("scheme", ["http", "fronted"])
def test_messages_of_every_length_form_come_back(echo, scheme):
    client = echo(scheme)
    for size in *range(70), 125, 126, 127, 65535, 65536, 300001:
        for opcode, payload in (TEXT, b"*" * size), (BINARY, pattern(size)):
            client.send(frame(opcode, payload))
            assert client.read_frame() == (opcode, payload)


def test_control_frames_are_answered_between_fragments(echo):
    client = echo()
    client.send(frame(PONG, b"unasked") + frame(TEXT, b"", last=False) + frame(PING, pattern(125)))
    assert client.read_frame() == (PONG, pattern(125))
    client.send(frame(CONTINUATION, b"a\xc3", last=False) + frame(PING) + frame(PING, b"\xff") +
                frame(CONTINUATION, b"\xa9", last=False) + frame(CONTINUATION))
    assert [client.read_frame() for _ in range(3)] == [
        (PONG, b""), (PONG, b"\xff"), (TEXT, "aé".encode())]


def test_protocol_errors_close_with_1002_after_what_came_before(echo):
    begun = frame(TEXT, b"a", last=False)
    for sent in [*(frame(opcode, b"a", reserved=bits) for bits in range(1, 8) for opcode in (1, 9)),
                 *(frame(opcode, b"a") for opcode in (3, 4, 5, 6, 7, 11, 12, 13, 14, 15)),
                 *(frame(opcode, last=False) for opcode in (CLOSE, PING, PONG, CONTINUATION)),
                 *(frame(opcode, b"\x03\xe8" + b"a" * 124) for opcode in (CLOSE, PING, PONG)),
                 *(close_frame(code) for code in (0, 999, 1004, 1005, 1006, 1015, 1016, 1100, 2000,
                                                  2999, 5000, 65535)),
                 frame(TEXT, b"a", masked=False), frame(CONTINUATION, b"a"), frame(CLOSE, b"a"),
                 begun + frame(TEXT, b"b"), begun + begun, b"\x82\xff\x80" + bytes(11)]:
        with echo() as client:
            client.send(frame(TEXT, b"before") + sent + frame(PING))
            assert client.read_text() == "before"
            client.expect_close(1002)


def test_a_close_is_answered_in_kind_and_nothing_after_it_is(echo):
    for code in *range(1000, 1004), *range(1007, 1015), 3000, 3999, 4000, 4999:
        with echo() as client:
            client.send(frame(TEXT, b"a", last=False) + close_frame(code, b"*" * 123) +
                        frame(CONTINUATION, b"b") + frame(PING) + close_frame(1000))
            client.expect_close(code)
    client = echo()
    client.send(frame(BINARY, pattern(MIB)) + frame(CLOSE))
    assert [client.read_frame(), client.read_frame()] == [(BINARY, pattern(MIB)), (CLOSE, b"")]


def test_text_may_be_cut_anywhere(echo):
    client = echo()
    text = "\0\x7f\x80\u07ff\u0800\ud7ff\ue000\ufffe\uffff\U00010000\U0010ffff".encode()
    client.send(fragments(TEXT, *(bytes([byte]) for byte in text)))
    assert client.read_frame() == (TEXT, text)


def test_bad_text_closes_with_1007_as_soon_as_it_shows(echo):
    for bad in (b"\x80", b"\xc0", b"\xc1", b"\xc2a", b"\xe0\x9f", b"\xed\xa0", b"\xe1\x80a",
                b"\xf0\x8f", b"\xf4\x90", b"\xf1\x80\x80\xc0", b"\xf5", b"\xff"):
        for sent in (frame(TEXT, b"*" * 40 + bad + b"*" * 40), frame(TEXT, bad, last=False),
                     frame(TEXT, bad + b"never sent")[:-10], close_frame(1000, bad)):
            with echo() as client:
                client.send(sent)
                client.expect_close(1007)
    for sent in frame(TEXT, b"\xe2\x82"), fragments(TEXT, b"\xe2\x82", b""):
        client = echo()
        client.send(sent)
        client.expect_close(1007)


@plain_and_tls
def test_the_default_limits_are_exact(echo, scheme):
    piece = pattern(256)
    most = frame(BINARY, piece, last=False) + frame(CONTINUATION, piece, last=False) * 65534
    client = echo(scheme)
    client.send(most + frame(CONTINUATION, piece))
    assert client.read_frame() == (BINARY, piece * 65536)
    for sent in (most + frame(CONTINUATION, piece + b"!"),
                 most + frame(CONTINUATION, last=False) + frame(CONTINUATION),
                 b"\x82\xff" + (16 * MIB + 1).to_bytes(8, "big") + b"mask"):
        client = echo(scheme)
        client.send(sent)
        client.expect_close(1009)


@plain_and_tls
def test_a_subscriber_that_stops_reading_is_closed_and_the_others_get_everything(start, scheme):
    server = start(listen=[scheme], workers=2, max_output="1MiB")
    fast = [connect(server, scheme).open_socket("/ws/topic/news") for _ in range(10)]
    stalled = connect(server, scheme, window=4096).open_socket("/ws/topic/news")
    filler, count = bytes(60000), 0
    while not server.counter("closed_max_output"):
        for count in range(count + 1, count + 21):
            fast[0].send(frame(BINARY, b"%d" % count + filler))
            assert {client.read_frame() for client in fast} == {(BINARY, b"%d" % count + filler)}
    with pytest.raises(ConnectionError):
        for number in range(1, count + 1):
            assert stalled.read_frame() == (BINARY, b"%d" % number + filler)


def test_a_topic_keeps_text_and_binary_apart(start):
    server = start(listen=["http"])
    member = connect(server, "http").open_socket("/ws/topic/news")
    for kind in TEXT, BINARY:
        member.send(frame(kind, b"same"))
        assert member.read_frame() == (kind, b"same")
