"""Loading modules, their settings, and their hooks."""
import re
import shutil
from pathlib import Path

import pytest

from support.build import SOURCES, compile_shared, module_path
from support.server import module


def test_the_rpc_example_works_as_written(start, compiled):
    client = start(modules=[compiled("example_sum")]).rpc()
    assert client.call("sum", 2**31 - 1, 1) == 2**31
    assert client.call("slow_sum", 2, 3) == 5
    assert client.error("slow_sum", 2).code == "args"


def test_the_line_example_works_as_written(start, compiled):
    client = start(modules=[compiled("example_lines")], listen=["line-echo"]).connect("line-echo")
    client.send(b"one\ntw")
    assert client.read_line() == "one"
    assert client.ask("o") == "two"


def test_a_module_may_have_the_longest_name_that_a_file_can(start, folder):
    path = shutil.copy(module_path("demo"), folder / ("m" * 252 + ".so"))
    assert start(modules=[path]).rpc().call("add", 1, 2) == 3


def test_each_module_has_its_own_settings(start):
    probe = module("probe", db={"host": "${DB_HOST}"}, topics=["a", "b"], size=12, loud=True)
    server = start(modules=["demo", probe, module("lifecycle", on_init="")], env={"DB_HOST": "db1"})
    assert server.rpc().call("settings") == ["db1", "b", 12, True]
    assert [each["name"] for each in server.status()["modules"]] == ["demo", "probe", "lifecycle"]


def test_a_pipeline_may_use_another_modules_handlers(start):
    server = start(modules=[module("counter", handlers="lines bracket"), "framings"],
                   listen=["counter"])
    client = server.connect("counter")
    client.send(b"x\n")
    assert client.read(3) == b"<x>"


def test_start_and_stop_hooks_run_in_order_and_know_their_role(start):
    server = start(modules=["lifecycle"], workers=2)
    workers = server.status()["workers"]
    server.stop()
    for each in workers:
        hooks = re.findall(rf"\[{each['pid']}\]: .*hook: (.*) {each['role']}$", server.log, re.M)
        assert hooks == ["start first", "start second", "stop second", "stop first"]


def test_the_master_loads_no_module(start):
    server = start(modules=["lifecycle"])
    code = {pid: [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                  if "r-xp" in line and "lifecycle" in line] for pid in server.processes()}
    assert [pid for pid in code if not code[pid]] == [server.pid]


def test_logged_text_stays_one_line_of_text(start):
    server = start(modules=["probe"])
    server.rpc().call("log", "żółw %s\n\x1b[2J")
    assert re.search(r" warn +io\[\d+\]: .*żółw %s\\x0a\\x1b\[2J$", server.log, re.M)


def test_a_module_finds_its_libraries_beside_it(start, folder):
    (folder / "lib").mkdir()
    compile_shared(SOURCES / "library.c", folder / "lib/libanswer.so")
    linked = compile_shared(SOURCES / "linked.c", folder / "linked.so", f"-L{folder}/lib",
                            "-lanswer", "-Wl,-rpath,$ORIGIN/lib")
    server = start(modules=[linked])
    client = server.rpc()
    assert client.call("answer") == 42
    server.reload()
    server.settle()
    assert client.call("answer") == 42


@pytest.mark.parametrize("modules, cause", [
    (["absent.so"], "absent.so.*No such file"),
    (["library"], "library.*(ferry_module_|FERRY_MODULE)"),
    (["linked"], "linked.*library_answer"),
    (["too_new"], r"too_new.*ABI 42\b"),
    ([module("probe", size="large")], r"ferry.yaml:\d+.*size"),
    ([module("counter", state="unsaved")], "counter.*save"),
    ([module("counter", handlers="lines missing")], "missing"),
    ([module("counter", name="upper"), "shell"], "(?=.*upper)(?=.*counter)(?=.*shell)"),
    ([module("lifecycle", on_init="fail")], "lifecycle.*no licence at init"),
    ([module("lifecycle", on_init="crash")], "SIGSEGV|Segmentation"),
], ids=["file", "entry point", "symbol", "abi", "setting", "state without save", "handler",
        "name taken", "init fails", "init crashes"])
def test_check_and_run_name_what_is_wrong_with_a_module(prepare, modules, cause):
    server = prepare(modules=modules)
    checked = server.check()
    assert checked.returncode > 0 and re.search(cause, checked.output), checked.output
    assert re.search(cause, server.start_fails())


def test_a_method_registered_twice_names_both_modules(prepare, folder):
    twin = shutil.copy(module_path("probe"), folder / "twin.so")
    log = prepare(modules=["probe", twin]).start_fails()
    assert re.search('(?=.*"tag")(?=.*probe)(?=.*twin)', log)


def test_a_file_that_is_no_shared_object_is_refused(prepare, folder):
    (folder / "text.so").write_text("not an object\n" * 100)
    assert re.search("text.so.*shared object", prepare(modules=[folder / "text.so"]).start_fails())


def test_a_listener_needs_a_pipeline_that_exists(prepare):
    assert re.search(r"ferry.yaml:\d+.*framez", prepare(listen=["framez"]).start_fails())
