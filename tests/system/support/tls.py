"""Certificates, and a TLS client that can half-close and be used from two threads.

A listener such as "rpc+tls" or "https" needs nothing more: Server gives it `localhost()`, and
Connection trusts `authority()`. Other clients take `authority().path`, or `context()`.
"""
import atexit
import contextlib
import functools
import io
import itertools
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

KEYS = {"ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"],
        "weak": ["rsa:512"]}
_numbers = itertools.count()


def is_tls(url):
    return bool({"https", "tls"} & set(url.partition(":")[0].split("+")))


def over(*schemes):
    """Runs a test with `scheme` as each of these, both plain and with TLS."""
    return pytest.mark.parametrize("scheme", [*schemes, *(f"{each}+tls" for each in schemes)])


@functools.cache
def _folder():
    path = Path(tempfile.mkdtemp(prefix="ferry-tls-"))
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path)
    return path


def openssl(*args):
    return subprocess.run(["openssl", *args], check=True, capture_output=True, text=True).stdout


class Certificate:
    """`path` holds it and the chain up to its root, and `key` its private key."""

    def __init__(self, name, *hosts, issuer=None, kind="ec", issues=False):
        self.path = _folder() / f"{next(_numbers)}.pem"
        self.key = self.path.with_suffix(".key")
        self.issuer = issuer
        names = ",".join(f"IP:{host}" if host[0] in ":0123456789" else f"DNS:{host}"
                         for host in hosts)
        openssl("req", "-x509", "-nodes", "-days", "2", "-utf8", "-subj", f"/CN={name}",
                "-newkey", *KEYS[kind], "-out", self.path, "-keyout", self.key,
                "-addext", f"basicConstraints=critical,CA:{str(issues).upper()}",
                "-addext", f"keyUsage={'keyCertSign' if issues else 'digitalSignature'}",
                *(["-addext", f"subjectAltName={names}"] if hosts else []),
                *(["-CA", issuer.path, "-CAkey", issuer.key] if issuer else []))
        self.key.chmod(0o644)
        self.der = ssl.PEM_cert_to_DER_cert(self.path.read_text())
        if issuer and issuer.issuer:
            self.path.write_text(self.path.read_text() + issuer.path.read_text())

    def issue(self, name, *hosts, **options):
        return Certificate(name, *hosts, issuer=self, **options)

    @property
    def settings(self):
        return {"certificate": self.path, "key": self.key}


@functools.cache
def authority():
    return Certificate("test authority", issues=True)


def new_localhost(**options):
    return authority().issue("localhost", "localhost", "127.0.0.1", "::1", **options)


localhost = functools.cache(new_localhost)


def context(identity=None, alpn=None, version=None):
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.load_verify_locations(authority().path)
    made.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    if identity:
        made.load_cert_chain(identity.path, identity.key)
    if alpn:
        made.set_alpn_protocols(alpn)
    if version:
        made.minimum_version = made.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
    return made


usual_context = functools.cache(context)


class Socket(io.RawIOBase):
    """The part of a socket that Connection uses. An end without close_notify is an error."""

    def __init__(self, raw, context=None, name="localhost", session=None, shake=True):
        self.raw = raw
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._state_lock, self._send_lock = threading.Lock(), threading.Lock()
        self.tls = (context or usual_context()).wrap_bio(
            self._incoming, self._outgoing, server_hostname=name, session=session)
        if shake:
            self.shake_hands()

    def __getattr__(self, name):
        return getattr(self.raw, name)

    def hello(self):
        """The first bytes of the handshake, for the caller to send."""
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
        return self._outgoing.read()

    def seal(self, data):
        """The records that carry the data, for the caller to send."""
        self.tls.write(data)
        return self._outgoing.read()

    def shake_hands(self):
        self._persist(self.tls.do_handshake, sends=True)
        self._send(lambda: None)

    def _send(self, step):
        with self._send_lock:
            with self._state_lock:
                step()
                data = self._outgoing.read()
            if data:
                self.raw.sendall(data)

    def _persist(self, step, sends=False):
        while True:
            with self._state_lock, contextlib.suppress(ssl.SSLWantReadError):
                return step()
            if sends:
                self._send(lambda: None)
            if not (data := self.raw.recv(1 << 16)):
                raise ConnectionError("the stream ended without close_notify")
            with self._state_lock:
                self._incoming.write(data)

    def sendall(self, data):
        view = memoryview(data)
        for at in range(0, len(view), 1 << 18):
            self._send(lambda: self.tls.write(view[at:at + (1 << 18)]))

    def send(self, data):
        self.sendall(data)
        return len(data)

    def recv(self, size):
        try:
            return self._persist(lambda: self.tls.read(size))
        except ssl.SSLZeroReturnError:
            return b""

    def readinto(self, room):
        data = self.recv(len(room))
        room[:len(data)] = data
        return len(data)

    def readable(self):
        return True

    def makefile(self, mode):
        return io.BufferedReader(self)

    def fileno(self):
        return self.raw.fileno()

    def shutdown(self, how):
        """Sends close_notify. OpenSSL must see no input meanwhile, or it would drop it."""
        assert how == socket.SHUT_WR

        def notify():
            unread = self._incoming.read()
            with contextlib.suppress(ssl.SSLWantReadError):
                self.tls.unwrap()
            self._incoming.write(unread)

        self._send(notify)

    def close(self):
        super().close()
        self.raw.close()
