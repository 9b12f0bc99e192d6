"""The manual's module in C++ and in Rust, and what becomes of exceptions and panics."""
import subprocess

import pytest

from support.author import example, install
from support.build import SANITIZED

SOURCES = {"cpp": "total.cpp", "rust": "total.rs"}


@pytest.fixture
def env():
    """The address sanitizer looks for the C++ runtime only when the process starts."""
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    return {"LD_PRELOAD": f"{runtime} libstdc++.so.6"} if SANITIZED else {}


def build(folder, language, change=("", ""), flags=""):
    (folder / language).mkdir()
    author = install(folder / language)
    code = example("languages", language)
    assert change[0] in code
    (author.folder / SOURCES[language]).write_text(code.replace(*change))
    assert author.shell(f"{example('languages', 'sh', SOURCES[language]).strip()} {flags}") == ""
    return author.folder / "total.so"


def test_a_connection_moves_from_cpp_to_rust_and_back(start, env, folder):
    server = start(modules=[build(folder, "cpp", flags="-Wall -Wextra -Wpedantic")], env=env)
    client = server.rpc()
    assert client.call("total", 1) == 1
    assert str(client.error("total", -1)) == "failed: the amount is negative"
    assert client.error("total", "text").code == "args"

    server.reload(modules=[build(folder, "rust")])
    assert client.call("total", 20) == 21
    assert str(client.error("total", -1)) == "failed: panicked"
    assert client.error("total", "text").code == "args"
    assert server.rpc().call("total", 5) == 5

    server.succeeds("rollback")
    assert client.call("total", 300) == 321


@pytest.mark.parametrize("language, change, flags", [
    ("cpp", ("guarded<total>", "total"), ""),
    ("rust", ("", ""), "-C panic=abort"),
])
def test_an_uncaught_one_costs_a_worker_and_is_named(start, env, folder, language, change, flags):
    server = start(modules=[build(folder, language, change, flags)], env=env)
    server.expect_crash()
    with pytest.raises(ConnectionError):
        server.rpc().call("total", -1)
    server.wait_log('crashed with SIGABRT .* in method "total"')
    server.wait_log("was killed by SIGABRT")
    assert "the amount is negative" in server.log
    assert server.rpc().call("total", 2) == 2
