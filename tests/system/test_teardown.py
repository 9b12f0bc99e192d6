"""The checks that end every test can fail."""
import pytest

from support.server import Server


@pytest.fixture
def server(folder):
    server = Server(folder, modules=["probe"])
    try:
        yield server.start()
    finally:
        server.destroy()


@pytest.mark.parametrize("changes", [{}, {"workers": 2}], ids=["same shape", "another shape"])
def test_a_leaked_descriptor_is_found(server, changes):
    server.reload(**changes)
    server.rpc().call("leak")
    with pytest.raises(AssertionError, match=r"leaked descriptors.*io\[.*TCP"):
        server.finish(timeout=0.1)


def test_a_leftover_process_is_found(server, gate):
    server.rpc().call("orphan", gate.name, 0)
    server.stop()
    with pytest.raises(AssertionError, match=f"leftover processes.*{gate.wait()}"):
        server.finish(timeout=0.1)


def test_an_unexpected_error_line_is_found(server):
    server.rpc().error("task_fault", "exit")
    with pytest.raises(AssertionError, match="unexpected errors"):
        server.finish()


def test_a_sanitizer_report_is_found(server):
    server.rpc().call("log", "x.c:1:1: runtime error: signed integer overflow")
    with pytest.raises(AssertionError, match="a sanitizer reported"):
        server.finish()


def test_a_bad_exit_status_is_found(server):
    server.kill(server.pid)
    server.exit_status = 0
    with pytest.raises(AssertionError, match="-9 == 0"):
        server.finish()
