"""Listeners behind a load balancer that names each client in a PROXY protocol header."""
import contextlib
import socket
import struct
import subprocess

import pytest

from support import tls
from support.client import Connection, address
from support.wait import wait_for

V1 = b"PROXY TCP4 192.0.2.1 10.0.0.1 4711 443\r\n"


def v2(extensions=b""):
    body = socket.inet_aton("192.0.2.1") + bytes(4) + struct.pack("!HH", 4711, 443) + extensions
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack("!H", len(body)) + body


@pytest.fixture
def behind(start):
    return lambda scheme, **own: start(
        modules=["secure"], listen=[{"url": scheme, "proxy_protocol": True, **own}])


def connect(server, scheme):
    """A client that has sent nothing yet, and the socket under its TLS."""
    client = server.connect(scheme, shake=False)
    return client, getattr(client.socket, "raw", client.socket)


def greeting(client):
    if isinstance(client.socket, tls.Socket):
        client.socket.shake_hands()
    return client.read_line().split()[:2]


def wait_accepted(server, count):
    server.wait_status(lambda status: sum(each["connections"] for each in status["workers"])
                       == count, "the connection to be taken")


def test_it_is_off_by_default(start):
    client = start(modules=["secure"], listen=["greeter"]).connect("greeter")
    client.send(V1)
    assert greeting(client)[0] == "127.0.0.1"
    assert client.read(len(V1)) == V1


@tls.over("greeter")
@pytest.mark.parametrize("header", [V1, v2(), v2(b"\x04\xea\x60" + bytes(60000))],
                         ids=["v1", "v2", "v2 with padding"])
def test_a_pipeline_opens_with_the_clients_address(behind, scheme, header):
    client, raw = connect(behind(scheme), scheme)
    secure = tls.is_tls(scheme)
    raw.sendall(header + (client.socket.hello() if secure else b"first\n"))
    assert greeting(client) == ["192.0.2.1", "4711"]
    assert (client.ask("first") if secure else client.read_line()) == "first"


@tls.over("greeter")
@pytest.mark.parametrize("header", [V1, v2()], ids=["v1", "v2"])
def test_a_header_and_its_address_survive_reloads(start, scheme, header):
    listener = {"url": scheme, "proxy_protocol": True, "handshake_timeout": "1m"}
    server = start(modules=["secure"], listen=[listener])
    client, raw = connect(server, scheme)
    wait_accepted(server, 1)
    for part in header[:3], header[3:20]:
        raw.sendall(part)
        assert "0 stayed" in server.reload()
        server.settle()
    raw.sendall(header[20:])
    assert greeting(client) == ["192.0.2.1", "4711"]
    server.reload()
    server.settle()
    assert client.ask("still here") == "still here"


@tls.over("greeter")
@pytest.mark.parametrize("sent, timeout, reason", [(b"GET /", "1m", "got something else"),
                                                   (V1[:-1], "50ms", "handshake_timeout")])
def test_a_client_without_a_header_reaches_no_module(behind, scheme, sent, timeout, reason):
    server = behind(scheme, handshake_timeout=timeout)
    _, raw = connect(server, scheme)
    raw.sendall(sent)
    assert raw.recv(100) == b""
    server.wait_log(reason)
    assert server.counter("proxy_headers_refused") == 1
    assert "greeter" not in server.log.replace(server.url(scheme), "")


@contextlib.contextmanager
def haproxy(folder, backend, option):
    """Gives the port of an HAProxy in front of that address."""
    with socket.create_server(("127.0.0.1", 0)) as front:
        (config := folder / "haproxy.conf").write_text(f"""
            global
                maxconn 10
                nbthread 1
            listen front
                timeout client 1m
                timeout server 1m
                timeout connect 1m
                bind fd@{front.fileno()}
                server ferry {backend[0]}:{backend[1]} {option}\n""")
        with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", config],
                              pass_fds=[front.fileno()]) as balancer:
            try:
                yield front.getsockname()[1]
            finally:
                balancer.kill()


@tls.over("greeter")
@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_behind_haproxy(behind, folder, scheme, option):
    server = behind(scheme)
    with haproxy(folder, address(server.url(scheme))[1], option) as port:
        with Connection(f"{scheme}://127.0.0.1:{port}") as client:
            assert client.read_line().split()[1] == str(client.socket.getsockname()[1])
            assert client.ask("hello") == "hello"
        wait_for(lambda: "greeter: closed" in server.log, "the connection to end")
