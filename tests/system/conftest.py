"""Fixtures for tests that drive the real binary. scripts/test builds it and runs them."""
import contextlib
import functools
import itertools
import resource
import shutil
import tempfile
from pathlib import Path

import pytest

from support.build import SOURCES, compile_shared
from support.failing import Plan
from support.peers import mock_resolver
from support.server import Server
from support.wait import Gate


def pytest_configure():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # tests crash workers on purpose
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    """Tells `prepare` whether the test passed: after a failure its checks would only add noise."""
    outcome = yield
    item.passed = outcome.excinfo is None


@pytest.fixture
def folder():
    """Like tmp_path, but short enough for socket paths, and readable by an unprivileged server."""
    path = Path(tempfile.mkdtemp(prefix="ferry-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def prepare(request, folder):
    """prepare(**options) makes a Server without starting it."""
    servers = []

    def make(**options):
        home = folder / str(len(servers))
        home.mkdir()
        servers.append(Server(home, **options))
        return servers[-1]

    yield make
    try:
        if getattr(request.node, "passed", False):
            for server in reversed(servers):
                server.finish()
    finally:
        for server in servers:
            server.destroy()
            print(f"log of {server.folder}:", *server.log.splitlines()[-60:], sep="\n")


@pytest.fixture
def start(prepare):
    """start(**options) gives a Server whose workers are ready."""
    return lambda **options: prepare(**options).start()


@pytest.fixture
def server(start):
    """The demo module on `rpc` and `frames`."""
    return start(listen=["rpc", "frames"])


@pytest.fixture
def new_gate(folder):
    numbers = itertools.count()
    return lambda: Gate(folder / f"gate{next(numbers)}")


@pytest.fixture
def gate(new_gate):
    return new_gate()


@pytest.fixture
def plan(folder):
    return Plan(folder)


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled(name, *flags) builds modules/NAME.c with cc, once, and gives the path of NAME.so."""
    @functools.cache
    def build(name, *flags):
        output = tmp_path_factory.mktemp(name) / f"{name}.so"
        return compile_shared(SOURCES / f"{name}.c", output, *flags)

    return build


@pytest.fixture
def stack(prepare):
    """Holds what the test starts beside its servers, and ends it before they are checked."""
    with contextlib.ExitStack() as held:
        yield held


@pytest.fixture
def near(start):
    """near(**settings) starts a server that makes outbound connections, and never asks DNS."""
    def make(**settings):
        server = start(**{"modules": ["demo", "outbound"], "env": mock_resolver()} | settings)
        server.kept_descriptors = 1  # the worker's own connection
        return server

    return make
