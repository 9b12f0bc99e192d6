"""The manual's ways to look into a module: gdb, the sanitizers, and files for perf."""
import concurrent.futures
import re
from pathlib import Path

import pytest

from support import process
from support.author import example, install
from support.build import module_path
from support.wait import wait_for

MODULE = """#include <ferry.h>
#include <stdlib.h>
static int greet(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), 1);
}
static int overrun(ferry_call *call) {
    char *bytes = malloc(8);
    return bytes[8];
}
FERRY_MODULE(m) {
    ferry_method(m, "greet", greet, NULL);
    return ferry_method(m, "overrun", overrun, NULL);
}
"""


@pytest.fixture
def author(folder):
    (folder / "module.c").write_text(MODULE)
    return install(folder)


def gdb(author, mark, then, **variables):
    """Runs the page's command, and `then` where it has stopped."""
    command = example("debugging", "sh", mark).strip().replace("gdb ", "gdb -nx -batch ")
    before, args, after = command.partition("--args")
    return author.shell(f"{before} {then} {args}{after}", DEBUGINFOD_URLS="", **variables)


def build(author):
    author.shell("cc -g -shared -fPIC $(pkg-config --cflags ferry) module.c -o shop.so")
    return author.folder / "shop.so"


def test_gdb_stops_in_a_method_of_a_module_that_is_gone_from_disk(start, author):
    shop = build(author)
    server = start(modules=[shop])
    shop.unlink()
    client, [pid] = server.rpc(), server.pids()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        session = pool.submit(gdb, author, "break greet", "-ex 'bt 1' -ex detach", pid=pid)
        wait_for(lambda: client.call("greet") == 1 and session.done(), "gdb to stop in a call")
    assert re.search(r"#0 +greet \(call=0x\w+\) at module.c:4", session.result())
    assert server.pids() == [pid]


def test_gdb_stops_in_the_registration(author):
    (author.folder / "ferry.yaml").write_text(
        f"modules: [{build(author)}]\nlisten: rpc://127.0.0.1:0")
    printed = gdb(author, "follow-fork-mode", "-ex kill")
    assert re.search(r"ferry_module_init \(m=0x\w+\) at module.c:11", printed)


def test_the_address_sanitizer_names_the_modules_line(start, author):
    compiling, running = example("debugging", "sh", "-fsanitize").splitlines()
    preload = author.shell(f"{compiling}; echo {running.partition(' ferry run')[0]}").strip()
    server = start(modules=[author.folder / "shop.so"], prefix=["env", preload])
    with pytest.raises(ConnectionError):
        server.rpc().call("overrun")
    server.wait_log('exited with status 1 in method "overrun"')
    assert re.search(r"heap-buffer-overflow .*module.c:8 in overrun", server.log)
    server.log_path.write_text("")  # any further report fails the test
    assert server.rpc().call("greet") == 1


def code_files(pid):
    return [Path(line.split(maxsplit=5)[5]) for line in
            Path(f"/proc/{pid}/maps").read_text().splitlines() if "r-xp" in line and "demo" in line]


def test_workers_run_from_one_copy_that_outlasts_them(start, folder):
    copies = folder / "copies"
    server = start(workers=3)
    server.expect_errors("module_copies")
    assert f"module_copies: cannot use {copies}:" in server.reload_fails(module_copies=copies)

    copies.mkdir(0o755)
    server.reload()
    server.settle()
    [copy] = copies.iterdir()
    assert [code_files(pid) for pid in server.pids() + server.pids("task")] == [[copy]] * 4

    copy.unlink()
    server.kill(server.pids()[0])
    wait_for(copy.exists, "the copy to be written again")
    server.settle()
    (folder / "demo.so").write_bytes(module_path("demo").read_bytes() + b"another build")
    pids = server.pids()
    server.reload(modules=[folder / "demo.so"])
    process.wait_gone(*pids)
    assert len(list(copies.iterdir())) == 2
    assert copy.read_bytes() == module_path("demo").read_bytes()
