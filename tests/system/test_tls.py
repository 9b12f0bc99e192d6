"""TLS as clients meet it: handshakes, what modules learn, and the stream."""
import hashlib
import os
import socket
import ssl
import struct
import subprocess
from pathlib import Path

import pytest

from support import process, tls
from support.build import FERRY, KIB, MIB, SANITIZED
from support.client import address, frame, pattern
from support.load import background
from support.wait import PATIENCE, wait_for

MODULES = ["demo", "probe", "secure", "shell"]
versions = pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])


@pytest.fixture
def secure(start):
    """secure(scheme, **listener_settings)"""
    return lambda scheme="rpc+tls", **own: start(modules=MODULES, listen=[{"url": scheme, **own}])


def s_client(server, *flags, scheme="rpc+tls", send=b""):
    host, port = address(server.url(scheme))[1]
    return subprocess.run(["openssl", "s_client", "-connect", f"{host}:{port}", "-CAfile",
                           tls.authority().path, "-verify_return_error", *flags],
                          input=send, capture_output=True, timeout=PATIENCE)


def loads(pid, library):
    return library in Path(f"/proc/{pid}/maps").read_text()


def several(*certificates):
    return {"certificate": [each.path for each in certificates],
            "key": [each.key for each in certificates]}


@versions
def test_a_module_sees_the_peer_and_the_session(secure, version):
    server = secure(alpn=["second", "first"])
    client = server.rpc("rpc+tls", context=tls.context(alpn=["first", "second"], version=version))
    assert client.call("peer") == list(client.socket.getsockname())
    assert client.call("tls", "version") == version
    assert "GCM" in client.call("tls", "cipher")
    assert client.call("tls", "server_name") == "localhost"
    assert client.call("tls", "alpn") == client.socket.tls.selected_alpn_protocol() == "second"
    assert client.call("tls", "resumed") == "no"
    assert client.call("tls", "client_subject") is None
    assert client.call("tls", "nonsense") is None


def test_only_tls_workers_and_only_with_a_tls_listener(start):
    server = start(modules=MODULES)
    assert server.rpc().call("tls", "version") is None
    assert not server.workers("tls")
    assert not any(loads(pid, "libcrypto") for pid in server.processes())
    server.reload(listen=["rpc", "rpc+tls"])
    assert server.rpc("rpc+tls").call("add", 1, 2) == 3
    (worker,) = server.pids("tls")
    assert not loads(worker, "demo") and "demo" not in str(process.descriptors(worker))
    assert not any(loads(pid, "libssl") for pid in server.pids("io"))
    assert not any(loads(pid, "libcrypto") for pid in server.pids("task"))
    server.close_clients()
    server.reload(listen=["rpc"])
    process.wait_gone(worker)


@pytest.mark.parametrize("flag", ["-tls1_2", "-tls1_3"])
def test_openssl_talks_to_a_pipeline(secure, flag):
    result = s_client(secure("shell+tls"), flag, "-quiet", scheme="shell+tls", send=b"hi\nclose\n")
    assert (result.returncode, result.stdout) == (0, b"? hi\n"), result.stderr


def test_tls_works_on_a_unix_socket(secure):
    assert secure("greeter+tls+unix").connect("greeter+tls+unix").read_line() == "unix 0 TLSv1.3"


def test_a_chain_and_a_key_in_one_file(secure, folder):
    leaf = tls.authority().issue("intermediate", issues=True).issue("leaf", "localhost")
    (both := folder / "both.pem").write_text(leaf.key.read_text() + leaf.path.read_text())
    assert secure(certificate=both).rpc("rpc+tls").call("add", 1, 2) == 3


@versions
def test_the_server_name_picks_the_certificate(secure, version):
    first, wild, exact = (tls.authority().issue("site", name)
                          for name in ("first.test", "*.b.test", "a.b.test"))
    server = secure(**several(first, wild, exact))
    context = tls.context(version=version)
    context.check_hostname = False
    for name, wanted in {"first.test": first, "A.b.test": exact, "z.b.test": wild, None: first,
                         "unknown.test": first}.items():
        client = server.rpc("rpc+tls", context=context, name=name)
        assert client.socket.tls.getpeercert(True) == wanted.der, name
        assert client.call("tls", "server_name") == name


def test_one_name_may_have_two_kinds_of_key(secure):
    server = secure(**several(tls.localhost(), tls.new_localhost(kind="rsa")))
    for kind in "RSA", "ECDSA":
        context = tls.context(version="TLSv1.2")
        context.set_ciphers(f"ECDHE+a{kind}")
        assert f"_{kind}_" in server.rpc("rpc+tls", context=context).call("tls", "cipher")


def test_what_cannot_be_agreed_gets_an_alert(secure):
    server = secure(alpn="ours", tls_min_version=1.3)
    assert b"alert protocol version" in s_client(server, "-tls1_2").stderr
    assert b"alert no application protocol" in s_client(server, "-alpn", "theirs").stderr
    server.wait_counter("tls_handshakes_failed", 2)
    assert server.rpc("rpc+tls").call("tls", "alpn") is None


@versions
@pytest.mark.parametrize("policy", ["required", "optional"])
def test_client_certificates(secure, version, policy):
    issuer = tls.Certificate("clients", issues=True)
    server = secure(client_ca=issuer.path, client_certificate=policy)

    def ask(identity, name):
        return server.rpc("rpc+tls", context=tls.context(identity, version=version)).call(
            "tls", name)

    zoe = issuer.issue("Zoë")
    assert ask(zoe, "client_subject") == "CN=Zoë"
    assert ask(zoe, "client_issuer") == "CN=clients"
    assert ask(zoe, "client_fingerprint") == hashlib.sha256(zoe.der).hexdigest()
    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        ask(tls.localhost(), "client_subject")
    if policy == "optional":
        assert ask(None, "client_subject") is None
    else:
        with pytest.raises(ssl.SSLError, match="ALERT"):
            ask(None, "client_subject")


def test_a_client_certificate_with_endless_names_is_refused(secure):
    issuer = tls.Certificate("clients", issues=True)
    server = secure(client_ca=issuer.path)
    client = server.rpc("rpc+tls", context=tls.context(issuer.issue("zoe" + "/OU=x" * 3500)))
    server.wait_log("names cannot be passed on")
    with pytest.raises(ConnectionError):
        client.call("pid")


def test_plain_bytes_are_refused(secure):
    server = secure()
    with socket.create_connection(address(server.url("rpc+tls"))[1], PATIENCE) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert raw.recv(100) == b""
    server.wait_log("handshake with 127.0.0.1 failed: http request")


def test_a_client_that_connects_and_leaves_is_no_failure(secure):
    server = secure()
    check = server.rpc("rpc+tls", shake=False).socket.raw
    check.shutdown(socket.SHUT_WR)
    assert check.recv(1) == b""
    assert server.counter("tls_handshakes_failed") == 0 and "handshake" not in server.log


def test_a_handshake_may_come_byte_by_byte_while_others_are_served(secure):
    server = secure("greeter+tls", handshake_timeout="1m")
    slow = server.connect("greeter+tls", shake=False)
    hello, other = slow.socket.hello(), server.connect("greeter+tls")
    other.read_line()
    for byte in hello:
        slow.socket.raw.sendall(bytes([byte]))
        assert other.ask("still here") == "still here"
    slow.socket.shake_hands()
    assert slow.read_line().endswith("TLSv1.3")


def test_a_crowd_of_handshakes_is_served(secure):
    server = secure(handshake_timeout="1m")
    crowd = [server.rpc("rpc+tls", shake=False) for _ in range(100)]
    wait_for(lambda: server.workers("tls")[0]["connections"] == 100, "the crowd to be taken")
    with server.frozen(server.pids("tls")[0]):
        for client in crowd:
            client.socket.raw.sendall(client.socket.hello())
    for client in crowd:
        client.socket.shake_hands()
    assert [client.call("count") for client in crowd] == [1] * 100


def test_a_handshake_has_a_deadline(secure):
    server = secure(handshake_timeout="100ms")
    silent, slow = (server.rpc("rpc+tls", shake=False) for _ in range(2))
    slow.socket.raw.sendall(slow.socket.hello()[:50])
    assert silent.socket.raw.recv(1) == slow.socket.raw.recv(1) == b""
    server.wait_log("longer than handshake_timeout")
    wait_for(lambda: not server.workers("tls")[0]["connections"], "the sockets to close")


@versions
def test_a_large_stream_passes_both_ways_at_once(secure, version):
    client = secure("frames+tls").connect("frames+tls", context=tls.context(version=version))
    data = b"".join(frame(os.urandom(size)) for size in [0, 1, 16384, 16385, 70000, 3 * MIB] * 4)
    sent = background(client.send, data)
    assert client.read(len(data)) == data
    sent.result(PATIENCE)


def test_many_small_records_in_one_segment(secure):
    client = secure("shell+tls").connect("shell+tls")
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    for number in range(3000):
        client.send(b"%100d\n" % number)
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    assert [int(client.read_line()[1:]) for _ in range(3000)] == list(range(3000))


@versions
@pytest.mark.parametrize("layer", ["tls", "tcp"])
def test_replies_follow_a_half_close(secure, version, layer):
    client = secure().rpc("rpc+tls", context=tls.context(version=version))
    call = client.begin("work", 30)
    (client.socket if layer == "tls" else client.socket.raw).shutdown(socket.SHUT_WR)
    assert client.result(call) == 30
    assert client.read_to_end() == b""


def test_input_goes_on_after_a_module_shuts_its_output(secure):
    server = secure("shell+tls")
    client = server.connect("shell+tls")
    client.send(b"shutdown\n")
    assert client.read_to_end() == b""
    client.send(b"log 7\n")
    server.wait_log("logged 7")


def test_a_close_loses_no_output_despite_unread_input(secure):
    server = secure("shell+tls")
    client = server.connect("shell+tls", window=4 * KIB)
    client.send(b"blob 60000\nclose\n")
    server.wait_counter("flushes")
    client.send(b"too late\n")
    assert client.read_to_end() == pattern(60000)


def test_an_abort_is_not_mistaken_for_an_end(secure):
    client = secure("shell+tls").connect("shell+tls")
    client.send(b"abort\n")
    with pytest.raises(ConnectionResetError):
        client.read_to_end()


def test_a_reset_is_not_mistaken_for_an_end(secure):
    server = secure("greeter+tls")
    client = server.connect("greeter+tls")
    client.read_line()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    server.wait_log("greeter: closed")
    assert "end of input" not in server.log


def test_a_client_that_does_not_read_holds_its_output_once(secure):
    server = secure("shell+tls")
    client, (worker,) = server.connect("shell+tls", window=64 * KIB), server.pids("io")
    assert client.ask("ready") == "? ready"
    before = process.memory(worker)
    client.send(b"blob %d\nflushed\n" % (40 * MIB))
    assert client.read(MIB) == pattern(MIB)
    assert server.connect("shell+tls").ask("other") == "? other"
    assert "flushed: done" not in server.log
    assert SANITIZED or process.memory(worker) - before < 60 * MIB
    assert client.read(39 * MIB) == pattern(40 * MIB)[MIB:]


@pytest.mark.parametrize("size", [60000, 30 * MIB])
def test_a_client_that_never_reads_is_let_go(secure, size):
    server = secure("shell+tls", close_timeout="100ms")
    client = server.connect("shell+tls", window=4 * KIB)
    client.send(b"idle 50\nblob %d\n" % size)
    server.wait_counter("closed_deadline")
    server.wait_connections(0)
    if size < MIB:  # the kernel has it all, and close_notify after it
        assert client.read_to_end() == pattern(size)
    else:
        with pytest.raises(ConnectionResetError):
            client.read_to_end()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory hides it")
def test_an_idle_connection_holds_no_buffer(secure):
    server = secure()
    (worker,), count = server.pids("io"), 300
    server.rpc("rpc+tls").call("echo", "x" * 100000)
    before = process.memory(worker)
    for _ in range(count):
        server.rpc("rpc+tls").call("echo", "x" * 100000)
    assert (process.memory(worker) - before) / count < 2 * KIB


def call(*args):
    return subprocess.run([FERRY, "call", *args], capture_output=True, text=True, timeout=PATIENCE)


def test_ferry_call_verifies_the_server(secure):
    server, trust = secure(), ["--ca", tls.authority().path]
    url, text = server.url("rpc+tls"), '"' + "x" * 100000 + '"'
    assert call(*trust, url, "echo", text).stdout == text + "\n"
    by_name = url.replace("127.0.0.1", "localhost")
    assert call(*trust, by_name, "tls", '"server_name"').stdout == '"localhost"\n'
    assert "unable to get local issuer" in call(url, "pid").stderr
    with server.frozen(*server.pids("tls")):
        assert "handshake did not end in time" in call(*trust, "--timeout=300ms", url, "pid").stderr
    assert "--ca needs" in call(*trust, url.replace("+tls", ""), "pid").stderr
    assert "No such file" in call("--ca", "/nowhere", url, "pid").stderr
    server.reload(listen=[{"url": "rpc+tls", **tls.authority().issue("x", "other.test").settings}])
    assert "IP address mismatch" in call(*trust, url, "pid").stderr
    assert "hostname mismatch" in call(*trust, by_name, "pid").stderr
