"""The examples in the page on outbound connections do what it says."""
import os
import re

import pytest

from support.build import ROOT, compile_shared
from support.peers import Peer
from support.server import module


@pytest.fixture
def example(start, folder):
    def serve(mark, **settings):
        blocks = re.findall(r"```c\n(.*?)```", (ROOT / "docs/outbound.md").read_text(), re.S)
        [code] = [each for each in blocks if mark in each]
        (folder / "example.c").write_text(code)
        built = compile_shared(folder / "example.c", folder / "example.so")
        server = start(modules=["demo", module(built, **settings)])
        server.kept_descriptors = 1
        return server

    return serve


def test_the_call(server, example):
    assert example("ferry_rpc_call", adder=server.url()).rpc().call("total", 5) == 105


def test_the_feed_reconnects(stack, example):
    peer = Peer(stack)
    server = example("line_publish", feed=peer.url("prices"))
    client = server.rpc()
    client.call("subscribe", "prices")
    server.wait_log("Connection refused")
    for price in "1.5", "2.5":
        with peer.listen().accept() as feed:
            server.reload()
            feed.sendall(f"{price}\n".encode())
        assert client.notification() == ["prices", [price]]


def test_the_feed_follows_its_setting(stack, folder, example):
    old, new = Peer(stack).listen(), Peer(stack).listen()
    server = example("line_publish", feed=old.url("prices"))
    feed = old.accept()
    server.reload(modules=["demo", module(folder / "example.so", feed=new.url("prices"))])
    assert feed.recv(1) == b""
    new.accept()


def test_the_device(stack, folder, example):
    os.mkfifo(path := folder / "fifo")
    fifo = stack.enter_context(open(path, "r+b", buffering=0))
    server = example("ferry_poll", path=path)
    client = server.rpc()
    client.call("subscribe", "device")
    for byte in b"a", b"b":
        fifo.write(byte)
        assert client.notification() == ["device", [byte]]
        server.reload()
