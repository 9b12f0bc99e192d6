"""TLS through a server's life: settings, reloads, renewal, upgrades, crashes and stopping."""
import shutil
import signal
import ssl

import pytest

from support import process, tls
from support.build import KIB
from support.client import RpcError, pattern
from support.load import Load, count_up
from support.wait import wait_for

MODULES = ["demo", "probe", "secure", "shell"]


@pytest.fixture
def install(folder):
    """install(certificate) puts it where `renewable` looks."""
    def copy(certificate):
        shutil.copy(certificate.path, folder / "site.pem")
        shutil.copy(certificate.key, folder / "site.key")
        return certificate

    return copy


@pytest.fixture
def renewable(start, folder, install):
    install(tls.localhost())
    return lambda **settings: start(modules=MODULES, listen=["rpc+tls"], key=folder / "site.key",
                                    certificate=folder / "site.pem", **settings)


def served(server):
    with server.rpc("rpc+tls") as client:
        assert client.call("add", 1, 2) == 3
        return client.socket.tls.getpeercert(True)


def encrypted(key):
    return tls.openssl("pkey", "-in", key, "-aes128", "-passout", "pass:secret")


DAMAGE = {
    "holds no certificate": lambda pem, key: pem.write_text("hello\n"),
    "damaged certificate": lambda pem, key: pem.write_text(pem.read_text() + pem.read_text()[:300]),
    "no whole private key": lambda pem, key: key.write_text(key.read_text()[:100]),
    "does not belong": lambda pem, key: shutil.copy(tls.authority().key, key),
    "needs a passphrase": lambda pem, key: key.write_text(encrypted(key)),
    "cannot read the key": lambda pem, key: key.unlink(),
    "key too small": lambda pem, key: [shutil.copy((weak := tls.new_localhost(kind="weak")).path,
                                                   pem), shutil.copy(weak.key, key)],
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_bad_files_fail_with_the_reason_and_change_nothing(renewable, prepare, folder, reason):
    server = renewable()
    DAMAGE[reason](folder / "site.pem", folder / "site.key")
    checked = server.check()
    assert checked.returncode and reason in checked.output and "site." in checked.output
    assert reason in server.reload_fails()
    assert reason in prepare(**server.settings).start_fails()
    assert server.generation() == 1 and served(server) == tls.localhost().der


def test_an_expired_certificate_is_served_with_a_warning(renewable, folder):
    tls.openssl("x509", "-in", tls.localhost().path, "-signkey", tls.localhost().key, "-days", "-1",
                "-out", folder / "site.pem")
    server = renewable()
    assert "site.pem has expired" in server.log
    with pytest.raises(ssl.SSLCertVerificationError):
        served(server)


@pytest.mark.parametrize("entry, reason", [
    ("url: 'https://127.0.0.1:0'", "needs a certificate"),
    ("url: 'rpc://127.0.0.1:0', certificate: a", "but no TLS"),
    ("url: 'rpc+tls://127.0.0.1:0', certificate: [a, b], key: a", "go in pairs"),
    ("url: 'rpc+tls://127.0.0.1:0', certificate: a, alpn: ['']", "1 to 255 bytes"),
    ("url: 'rpc+tls://127.0.0.1:0', certificate: a, client_certificate: required", "client_ca"),
    ("url: 'rpc+tls://127.0.0.1:0', clientca: a", 'did you mean "client_ca"'),
])
def test_settings_that_make_no_sense(prepare, entry, reason):
    checked = prepare(text=f"listen:\n  - {{{entry}}}\n").check()
    assert checked.returncode and reason in checked.output and "ferry.yaml:2" in checked.output


def test_connections_and_their_details_move_at_reloads(start):
    server = start(modules=MODULES, listen=["rpc+tls"], workers=2, tls_workers=2)
    shakers, clients = server.pids("tls"), [server.rpc("rpc+tls") for _ in range(6)]

    def step(client, number):
        count_up(client, number)
        with server.rpc("rpc+tls") as newcomer:
            assert newcomer.call("count") == 1

    with Load(step, clients) as load:
        for _ in range(5):
            server.reload()
            load.advance()
    server.settle()
    assert server.pids("tls") == shakers
    for client in clients:
        assert client.call("generation") == 6
        assert client.call("peer") == list(client.socket.getsockname())
        assert client.call("tls", "server_name") == "localhost"


def test_a_handshake_outlasts_reloads_that_reorder_the_listeners(start):
    greeter = {"url": "greeter+tls+unix", "handshake_timeout": "1m"}
    server = start(modules=MODULES, listen=[greeter, "rpc+tls"])
    slow = server.connect("greeter+tls+unix", shake=False)
    wait_for(lambda: server.workers("tls")[0]["connections"], "the handshake to begin")
    server.reload(listen=["rpc+tls", "rpc", greeter])
    server.reload()
    server.settle()
    slow.socket.shake_hands()
    assert slow.read_line() == "unix 0 TLSv1.3"


def test_renewal_and_rollback(renewable, install, folder):
    server = renewable()
    shakers, old = server.pids("tls"), server.rpc("rpc+tls")
    assert old.call("count") == 1
    renewed = install(tls.new_localhost())
    assert served(server) == tls.localhost().der
    server.reload()
    assert served(server) == renewed.der
    (folder / "site.key").unlink()
    server.succeeds("rollback")
    assert served(server) == tls.localhost().der
    assert old.call("count") == 2 and server.pids("tls") == shakers


def test_a_reload_that_fails_later_keeps_the_certificate(renewable, install):
    server = renewable()
    install(tls.new_localhost())
    server.reload_fails(listen=["rpc+tls", "nonesuch+tls"])
    assert served(server) == tls.localhost().der


def test_watching_notices_a_renewal(renewable, install):
    server = renewable(watch=True)
    server.expect_errors("does not belong")  # between the two files
    renewed = install(tls.new_localhost())
    wait_for(lambda: served(server) == renewed.der, "the new certificate")


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_sessions_resume_across_workers_reloads_and_upgrades(start, version):
    issuer = tls.Certificate("clients", issues=True)
    listener = {"url": "rpc+tls", "client_ca": issuer.path}
    server = start(modules=MODULES, listen=[listener], tls_workers=2, dispatch="round-robin")
    context = tls.context(issuer.issue("zoe"), version=version)
    first = server.rpc("rpc+tls", context=context)
    first.call("pid")

    def resume():
        client = server.rpc("rpc+tls", context=context, session=first.socket.tls.session)
        return [client.call("tls", name) for name in ("resumed", "client_subject", "server_name")]

    for event in "status", "reload", "upgrade":
        server.succeeds(event)
        assert resume() == resume() == ["yes", "CN=zoe", "localhost"]
    assert server.counter("tls_resumptions") == 6
    server.reload(listen=[listener | {"client_ca": tls.authority().path}])
    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        resume()


@pytest.mark.parametrize("event", ["upgrade", "more workers"])
def test_old_tls_workers_stay_only_for_their_handshakes(start, event):
    server = start(modules=MODULES, listen=["rpc+tls"], handshake_timeout="5m")
    (old,), client = server.pids("tls"), server.rpc("rpc+tls")
    assert client.call("pid")
    slow = server.rpc("rpc+tls", shake=False)
    wait_for(lambda: server.workers("tls")[0]["connections"], "the handshake to begin")
    with Load(count_up, [client]) as load:
        server.succeeds("upgrade") if event == "upgrade" else server.reload(tls_workers=2)
        server.wait_state(old, "retiring")
        server.succeeds("upgrade")
        slow.socket.shake_hands()
        assert slow.call("count") == 1
        process.wait_gone(old)
        load.advance()
    wait_for(lambda: client.call("generation") == 3, "the move")
    assert slow.call("count") == 2


def test_a_killed_tls_worker_loses_only_handshakes_and_returns_from_the_snapshot(renewable, folder):
    server = renewable(handshake_timeout="5m")
    client = server.rpc("rpc+tls")
    assert client.call("count") == 1
    wait_for(lambda: not server.workers("tls")[0]["connections"], "the hand-over to end")
    slow = server.rpc("rpc+tls", shake=False)
    wait_for(lambda: server.workers("tls")[0]["connections"], "the handshake to begin")
    (folder / "site.key").unlink()
    server.kill(*server.pids("tls"))
    assert slow.socket.raw.recv(1) == b""
    assert client.call("count") == 2
    assert served(server) == tls.localhost().der
    server.wait_counter("connections_lost", 1)


def test_a_stalled_tls_worker_gives_up_its_new_connections(start):
    server = start(listen=["rpc+tls"], tls_workers=2, dispatch="round-robin")
    with server.frozen(server.pids("tls")[0]):
        assert [server.rpc("rpc+tls").call("count") for _ in range(4)] == [1] * 4
    assert server.counter("connections_taken_back")


def test_plain_listeners_do_not_wait_for_tls_workers(start):
    server = start(listen=["rpc+tls", "rpc"])
    (worker,) = server.pids("tls")
    with server.frozen(worker):
        waiting = [server.rpc("rpc+tls", shake=False)]
        server.wait_state(worker, "stalled")
        waiting.append(server.rpc("rpc+tls", shake=False))
        assert [server.rpc().call("count") for _ in range(5)] == [1] * 5
    for client in waiting:
        client.socket.shake_hands()
        assert client.call("count") == 1


def test_a_finished_handshake_waits_for_an_io_worker_with_room(start):
    server = start(listen=[{"url": "rpc+tls", "handshake_timeout": "1m"}], max_connections=1)
    clients = [server.rpc("rpc+tls", shake=False) for _ in range(3)]
    wait_for(lambda: server.workers("tls")[0]["connections"] == 3, "the handshakes to begin")
    for client in clients:
        client.socket.shake_hands()
    for client in clients:
        assert client.call("count") == 1
        client.close()


@pytest.mark.parametrize("crowd", [2, 86])
def test_finished_handshakes_that_wait_keep_no_open_connection_from_moving(start, crowd):
    """They could take its room in the new worker, or all of the descriptors allowed in flight."""
    server = start(listen=["rpc+tls"], handshake_timeout="1m", max_connections=4,
                   unprivileged=True, prefix=["prlimit", "--nofile=128"])
    clients = [server.rpc("rpc+tls", shake=False) for _ in range(4 + crowd)]
    wait_for(lambda: server.workers("tls")[0]["connections"] == len(clients), "them to begin")
    for client in clients[:4]:
        client.socket.shake_hands()
        assert client.call("count") == 1
    for client in clients[4:]:
        client.socket.shake_hands()
    server.wait_counter("tls_handshakes", len(clients))
    assert "4 connections moved" in server.reload()
    for number, client in enumerate(clients):
        assert client.call("count") == (2 if number < 4 else 1)
        client.close()


def test_at_the_descriptor_limit_new_connections_wait(start):
    server = start(listen=["rpc+tls"], handshake_timeout="1m", prefix=["prlimit", "--nofile=128"])
    clients = [server.rpc("rpc+tls", shake=False) for _ in range(140)]
    server.wait_counter("accept_pauses")
    server.wait_log("new connections wait")

    def visit(client):
        client.socket.shake_hands()
        assert client.call("count") == 1

    for client in clients[:40]:
        visit(client)
    for earlier, client in zip(clients, clients[40:]):
        earlier.close()
        visit(client)
    assert server.counter("connections_dropped") == server.counter("tls_handshakes_failed") == 0


def test_connections_leave_a_worker_that_has_leaked_all_its_descriptors(start):
    server = start(modules=MODULES, listen=["rpc+tls"], prefix=["prlimit", "--nofile=128"])
    clients = [server.rpc("rpc+tls") for _ in range(3)]
    assert [client.call("count") for client in clients] == [1] * 3
    with pytest.raises(RpcError):
        while True:
            clients[0].call("leak")
    waiting = server.rpc("rpc+tls")
    server.wait_log("out of descriptors")
    server.reload()
    server.settle()  # with descriptors again, the old worker may take the one that waited
    assert [client.call("generation") for client in [*clients, waiting]] == [2] * 4


def test_a_stop_delivers_everything_and_then_close_notify(start):
    server = start(modules=MODULES, listen=["shell+tls", "polite+tls", "rpc+tls"])
    slow, polite = server.connect("shell+tls", window=4 * KIB), server.connect("polite+tls")
    server.rpc("rpc+tls", shake=False)
    assert polite.read_line() == "hello"
    slow.send(b"blob 60000\nlog 1\n")
    server.wait_log("logged 1")
    workers = server.pids("tls")
    server.signal(signal.SIGTERM)
    assert polite.read_to_end() == b"goodbye\n"
    process.wait_gone(*workers)
    assert slow.read_to_end() == pattern(60000)
    assert server.wait_exit() == 0


def test_tls_workers_end_with_the_master(start):
    server = start(listen=["rpc+tls"])
    client, workers = server.rpc("rpc+tls"), server.pids("tls")
    client.call("pid")
    server.kill(server.pid)
    assert client.read_to_end() == b""
    process.wait_gone(*workers)
