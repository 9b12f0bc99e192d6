"""The records that I/O workers seal and open themselves, and the keys that they do it with."""
import contextlib
import os
import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from support import tls
from support.build import KIB, MIB, SANITIZED
from support.client import address, frame, pattern
from support.load import background
from support.peers import Peer
from support.server import module
from support.wait import PATIENCE, wait_for

SUITES = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256",
          "ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384",
          "ECDHE-ECDSA-CHACHA20-POLY1305"]
versions = pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])


@pytest.fixture
def server(start):
    return start(modules=["demo", "secure", "shell"],
                 listen=["frames+tls", "greeter+tls", "shell+tls"])


def only(suite):
    return ["-tls1_3", "-ciphersuites", suite] if "_" in suite else ["-tls1_2", "-cipher", suite]


@contextlib.contextmanager
def s_client(url, *flags):
    host, port = address(url)[1]
    with subprocess.Popen(["openssl", "s_client", "-connect", f"{host}:{port}", "-quiet", *flags],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as child:
        try:
            yield child
        finally:
            child.kill()


def write(child, data):
    child.stdin.write(data)
    child.stdin.flush()


def echoes(child, size):
    data = frame(os.urandom(size))
    sent = background(write, child, data)
    heard = child.stdout.read(len(data))
    sent.result(PATIENCE)
    return heard == data


def test_every_cipher_carries_large_messages_through_a_reload(server, stack):
    children = [stack.enter_context(s_client(server.url("frames+tls"), *flags))
                for flags in [*map(only, SUITES), ["-maxfraglen", "512"]]]
    assert all(echoes(child, MIB) for child in children)
    server.reload()
    server.wait_counter("connections_moved", len(children))
    assert all(echoes(child, 100 * KIB) for child in children)


def test_keys_are_updated_both_ways_and_through_reloads(server, folder):
    with s_client(server.url("shell+tls"), "-no_ign_eof", "-msg", "-msgfile",
                  folder / "messages") as child:
        for command in b"K\n", b"k\n", b"K\n":
            write(child, command)
            assert b"KEYUPDATE\n" in child.stderr
            server.reload()
            write(child, b"hello\n")
            assert child.stdout.readline() == b"? hello\n"
        write(child, b"close\n")
        child.wait(PATIENCE)
    updates = re.findall(r"(<<<|>>>).*KeyUpdate", (folder / "messages").read_text())
    assert updates == [">>>", "<<<", ">>>", ">>>", "<<<"]


def configured(folder, *lines):
    """The environment in which OpenSSL has these defaults."""
    (path := folder / "openssl.cnf").write_text("\n".join(
        ["openssl_conf = a", "[a]", "ssl_conf = b", "[b]", "system_default = c", "[c]", *lines]))
    return {"OPENSSL_CONF": str(path)}


def test_openssls_own_configuration_cannot_add_a_cipher(start, folder):
    env = configured(folder, "CipherString = ALL", "Ciphersuites = TLS_AES_128_CCM_SHA256",
                     "Options = Compression,KTLS")
    url = start(listen=["frames+tls"], env=env).url("frames+tls")
    for suite in "TLS_AES_128_CCM_SHA256", "ECDHE-ECDSA-AES128-SHA":
        with s_client(url, *only(suite)) as child:
            assert b"alert handshake failure" in child.stderr.read()
    with s_client(url) as child:
        assert echoes(child, 10)


def test_openssls_own_configuration_cannot_take_a_version_away(start, folder):
    server = start(modules=["demo", "secure"], listen=["rpc+tls"],
                   env=configured(folder, "Protocol = -TLSv1.3"))
    assert server.rpc("rpc+tls").call("tls", "version") == "TLSv1.3"


def greeted(server, **options):
    client = server.connect("greeter+tls", context=tls.context(**options))
    client.read_line()
    return client


@versions
def test_a_connection_moves_in_the_middle_of_a_record(server, version):
    client = greeted(server, version=version)
    for moves, cut in enumerate([3, 5, 5000, -1], 1):
        first, second = client.socket.seal(b"a\n"), client.socket.seal(b"b" * 9000 + b"\n")
        client.socket.raw.sendall(first + second[:cut])
        assert client.read_line() == "a"
        server.reload()
        server.wait_counter("connections_moved", moves)
        client.socket.raw.sendall(second[cut:])
        assert client.read_line() == "b" * 9000


@versions
def test_a_connection_moves_with_sealed_output_unsent(server, version):
    client = server.connect("shell+tls", window=64 * KIB, context=tls.context(version=version))
    client.send(b"blob %d\n" % (12 * MIB))
    heard = b""
    for moves, event in enumerate(["reload", "rollback", "upgrade"], 1):
        heard += client.read(MIB)
        server.succeeds(event)
        server.wait_counter("connections_moved", moves)
    assert heard + client.read(9 * MIB) == pattern(12 * MIB)
    assert client.ask("more") == "? more"


@versions
@pytest.mark.parametrize("harm", ["changed", "replayed", "cut short"])
def test_a_bad_record_closes_the_connection_with_no_eof(server, version, harm):
    client = greeted(server, version=version)
    client.socket.raw.sendall(first := client.socket.seal(b"first\n"))
    assert client.read_line() == "first"
    second = client.socket.seal(b"second\n")
    client.socket.raw.sendall({"changed": second[:-1] + bytes([second[-1] ^ 1]), "replayed": first,
                               "cut short": second[:-1]}[harm])
    if harm == "cut short":
        client.socket.raw.shutdown(socket.SHUT_WR)
    with pytest.raises((ssl.SSLError, ConnectionResetError), match="BAD_RECORD_MAC|reset"):
        client.read(1)
    server.wait_log("greeter: closed")
    assert "end of input" not in server.log


@versions
def test_an_end_that_comes_during_an_outbound_handshake_follows_it(start, stack, version):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.localhost().path, tls.localhost().key)
    context.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    upstream = Peer(stack).listen()
    server = start(modules=[module("proxy", upstream=upstream.url("tcp+tls"))], listen=["proxy"],
                   outbound_ca=tls.authority().path)
    with server.frozen(*server.pids("io")):
        client = server.connect("proxy")
        client.socket.shutdown(socket.SHUT_WR)
    with context.wrap_socket(upstream.accept(), server_side=True,
                             suppress_ragged_eofs=False) as secured:
        assert secured.recv(1) == b""
        secured.sendall(b"answer")
    assert client.read_to_end() == b"answer"


def test_the_log_has_the_alert_of_a_server_that_wants_a_certificate(start, stack):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.localhost().path, tls.localhost().key)
    context.verify_mode = ssl.CERT_REQUIRED
    upstream = Peer(stack).listen()
    server = start(modules=[module("proxy", upstream=upstream.url("tcp+tls"))], listen=["proxy"],
                   outbound_ca=tls.authority().path)
    server.connect("proxy")
    with context.wrap_socket(upstream.accept(), server_side=True,
                             do_handshake_on_connect=False) as secured:
        with pytest.raises(ssl.SSLError):
            secured.do_handshake()
        server.wait_log("warn.*TLS broke on the connection to 127.0.0.1, with alert 116")


def holds(pid, secrets):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if rights == "rw-p":
                content = os.pread(memory.fileno(), end - start, start)
                if any(secret in content for secret in secrets):
                    return True
    return False


@pytest.mark.skipif(SANITIZED, reason="a sanitizer maps too much to search")
def test_only_the_worker_that_serves_a_connection_has_its_secrets(server, folder):
    context = tls.context()
    context.keylog_filename = folder / "keys"
    client = server.connect("shell+tls", context=context)
    secrets = [bytes.fromhex(each) for each in
               re.findall(r"TRAFFIC_SECRET_0 \w+ (\w+)", (folder / "keys").read_text())]

    def holders():
        return [pid for pid in server.processes() if holds(pid, secrets)]

    for _ in range(2):
        assert client.ask("hello") == "? hello"
        wait_for(lambda: holders() == server.pids("io"), "the others to forget them")
        server.reload()
        server.settle()
    client.close()
    wait_for(lambda: not holders(), "the worker to forget them")
