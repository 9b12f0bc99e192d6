"""HTTP and WebSocket over TLS, with the clients that people use."""
import asyncio
import os
import signal
import subprocess

import pytest
import websockets

from support import tls
from support.build import MIB
from support.wait import PATIENCE, wait_for


@pytest.fixture
def server(start):
    return start(listen=["https"], workers=2, tls_workers=2)


def curl(*args, **options):
    command = ["curl", "-sS", "--noproxy", "*", "--cacert", tls.authority().path, *args]
    return subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE,
                          **options).stdout


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
def test_curl_gets_a_page_whichever_http_it_offers(server, version):
    assert curl(version, server.url("https") + "/plaintext") == b"Hello, World!"


def test_curl_gets_a_large_body_back(server):
    body = os.urandom(5 * MIB)
    assert curl("--data-binary", "@-", server.url("https") + "/", input=body) == body


def test_http_is_the_default_protocol(server):
    client = server.connect("https", context=tls.context(alpn=["h2", "http/1.1"]))
    assert client.socket.tls.selected_alpn_protocol() == "http/1.1"


def test_wrk_sees_no_error_and_no_new_handshake_through_reloads(server):
    command = ["wrk", "-t1", "-c20", "-d5m", "--timeout", "5m", server.url("https") + "/plaintext"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        try:
            server.wait_connections(20)
            for _ in range(5):
                server.reload()
                calls = server.counter("calls")
                wait_for(lambda: server.counter("calls") > calls + 100, "more requests")
        finally:
            wrk.send_signal(signal.SIGINT)
        report = wrk.communicate(timeout=PATIENCE)[0]
    assert "requests in" in report and "errors" not in report and "Non-2xx" not in report, report
    assert server.counter("tls_handshakes") == 20


def test_a_websocket_outlives_a_reload_and_an_upgrade_and_knows_its_origin(server):
    site = server.url("https").removeprefix("https:")

    def connect(scheme):
        return websockets.connect(f"wss:{site}/ws/echo", ssl=tls.context(),
                                  origin=f"{scheme}:{site}")

    async def talk():
        with pytest.raises(websockets.InvalidHandshake, match="403"):
            await connect("http")
        async with connect("https") as socket:
            for event in "reload", "upgrade":
                server.succeeds(event)
                await socket.send(event * 20000)
                assert await socket.recv() == event * 20000
        assert socket.close_code == 1000

    asyncio.run(talk())
