"""Handlers, their hooks, and the stock framings."""
import pytest

from support.client import frame


def prefixed(*payloads):
    return b"".join(len(each).to_bytes(2, "big") + each for each in payloads)


FRAMINGS = {
    "line": (b"one\n\ntwo\r\nrest", b"<one><><two>"),
    "delimiter": (b"a-b----c--rest-", b"<a-b><><c>"),
    "fixed": (b"abcdefg", b"<abc><def>"),
    "stripped": (prefixed(b"abc", b"de") + b"\x00",
                 prefixed(b"<", b"abc", b">", b"<", b"de", b">")),
    "whole": (b"T\x06\x00\x00abU\x04\x00\x00V\x09", b"<T\x06\x00\x00ab><U\x04\x00\x00>"),
}


@pytest.fixture
def shell(start):
    return start(modules=["shell"], listen=["shell", "polite"])


@pytest.mark.parametrize("piece", [1, 100], ids=["trickled", "at once"])
def test_stock_framings_cut_frames(start, piece):
    server = start(modules=["demo", "framings"], listen=["rpc", *FRAMINGS])
    witness = server.rpc()
    for scheme, (sent, expected) in FRAMINGS.items():
        client = server.connect(scheme)
        for offset in range(0, len(sent), piece):
            client.send(sent[offset:offset + piece])
            witness.call("pid")  # so that the worker reads each piece by itself
        client.half_close()
        assert client.read_to_end() == expected, scheme


def test_stock_framings_refuse_bad_lengths(start):
    server = start(modules=["framings"], listen=list(FRAMINGS), max_message=100)
    for scheme, sent in [("line", b"x" * 200), ("delimiter", b"x" * 200), ("stripped", b"\x01\x00"),
                         ("whole", b"T\x03\x00\x00")]:
        client = server.connect(scheme)
        client.send(sent)
        assert client.wait_closed() == b"", scheme


def test_the_demo_echoes_frames(server):
    client = server.connect("frames")
    for sent in frame(b""), frame(b"a") + frame(b"b" * 64), frame(b"c" * 100000):
        client.send(sent)
        assert client.read(len(sent)) == sent


def test_typed_messages_travel_both_ways(shell):
    assert shell.connect("shell").ask("number 21") == "= 42"


def test_a_handler_is_added_and_removed_for_one_connection(shell):
    client, other = shell.connect("shell"), shell.connect("shell")
    assert client.ask("upper\nabc") == "? ABC"
    assert other.ask("abc") == "? abc"
    assert client.ask("lower\nabc") == "? abc"


def test_a_replaced_decoder_hands_over_the_bytes_it_has_not_used(shell):
    client = shell.connect("shell")
    client.send(b"triples\nabcde")
    assert client.read_line() == "? abc"
    client.send(b"f")
    assert client.read_line() == "? def"


def test_a_pause_holds_back_even_input_that_was_read(shell):
    client = shell.connect("shell")
    assert client.ask("pause 50\nlater") == "resumed"
    assert client.read_line() == "? later"


def test_a_paused_connection_does_not_hold_up_a_stop(shell):
    client = shell.connect("shell")
    client.send(b"first\npause 3600000\nlater\n")
    assert client.read_line() == "? first"
    shell.stop()
    assert client.read_to_end() == b""


def test_open_and_close_hooks_run_once(shell):
    client = shell.connect("polite")
    assert client.read_line() == "hello"
    client.send(b"close\n")
    assert client.read_to_end() == b""
    client.close()
    shell.stop()
    assert shell.log.count("polite: closed") == 1


def test_an_error_hook_can_keep_the_connection(shell):
    client = shell.connect("polite")
    assert client.read_line() == "hello"
    assert client.ask("fail") == "caught protocol: as asked"
    assert client.ask("still") == "? still"


def test_an_error_that_nobody_handles_is_logged_and_closes(shell):
    client = shell.connect("shell")
    client.send(b"before\nfail\nafter\n")
    assert client.read_to_end() == b"? before\n"
    shell.wait_log("shell.*as asked")


def test_an_eof_hook_decides_when_to_close(shell):
    client = shell.connect("polite")
    client.half_close()
    assert client.read_to_end() == b"hello\ngoodbye\n"


def test_a_stop_hook_says_goodbye(shell):
    client = shell.connect("polite")
    assert client.read_line() == "hello"
    assert shell.stop() == 0
    assert client.read_to_end() == b"goodbye\n"
