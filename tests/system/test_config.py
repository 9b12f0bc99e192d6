"""The configuration as an operator meets it. tests/unit/load_test.c checks what files turn into."""
import os
import re
import subprocess

import pytest

from support.audit import SANITIZER_REPORT
from support.build import FERRY, ROOT, module_path
from support.wait import PATIENCE

PAGE = (ROOT / "docs/configuration.md").read_text()


def tool_environment():
    """Only what sanitizers and coverage read."""
    return {name: value for name, value in os.environ.items()
            if name.endswith(("SAN_OPTIONS", "PROFILE_FILE"))}


def check(folder, content, *flags):
    if content is not None:
        (folder / "ferry.yaml").write_bytes(content.encode() if type(content) is str else content)
    result = subprocess.run([FERRY, "check", "--config", "ferry.yaml", *flags], cwd=folder,
                            env=tool_environment(), capture_output=True, text=True,
                            timeout=PATIENCE)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def refusal(folder, content):
    result = check(folder, content)
    assert result.returncode == 1, result.stderr
    return result.stderr


ALIAS_BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 64))
SETTINGS = "modules:\n- path: a.so\n  settings:"

MISTAKES = {
    "misspelt setting": ("\nworker: 2", 2, 'unknown setting "worker"; did you mean "workers"?'),
    "misspelt list": ("module: [a.so]", 1, 'did you mean "modules"?'),
    "flag for key": ("task-workers: 2", 1, 'did you mean "task_workers"?'),
    "misspelt choice": ("dispatch: roundrobin", 1, 'did you mean "round-robin"?'),
    "out of range": ("workers: 0", 1, "workers: 0 is out of range; use 1 to 256"),
    "time without unit": ("task_timeout: 30", 1, "such as 100ms, 30s or 2m"),
    "no value": ("workers:\nwatch: no", 1, '"workers" has no value'),
    "list for value": ("workers: [1]", 1, "needs a single value, and has a list"),
    "no space after colon": ("workers:2", 1, "a space after the colon"),
    "no-break space": ("workers:\u00a02\nwatch: no", 2, "a plain space follows"),
    "duplicate key": ("workers: 1\nwatch: no\nworkers: 2", 3, "already set on line 1"),
    "tab": ("listen:\n\t- rpc://127.0.0.1:0", 2, "indented with a tab"),
    "indentation": ("listen:\n  - url: a\n   backlog: 1", 3, "check the indentation"),
    "open quote": ("control: 'a\n\nworkers: 1", 3, "quoted scalar from line 1"),
    "brackets in brackets": ("listen: [rpc://[::1]:1]", 1, "quote a value that holds brackets"),
    "latin-1": (b"workers: 1\n# caf\xe9 \n", 2, "save the file as UTF-8"),
    "nul": ('control: "a\\0b"', 1, "NUL"),
    "tag": ("listen: !include more.yaml", 1, '"!include" is not supported'),
    "list as key": ("[a]: 1", 1, "a key cannot be a list"),
    "second document": ("workers: 1\n---\nworkers: 2", 2, "a second document"),
    "unknown alias": ("workers: *many", 1, '"*many" names no anchor'),
    "alias cycle": ("x-a: &a [*a]", 1, '"*a" names no anchor'),
    "alias bomb": (ALIAS_BOMB, 16, "too large once its aliases are written out"),
    "deep nesting": ("x-a: " + "[" * 100_000, 1, "nest more than 32 deep"),
    "merge of a value": ("<<: 1", 1, "needs a map"),
    "unset variable": ("\nworkers: ${COUNT}", 2, "the environment variable COUNT is not set"),
    "open variable": ("control: ${HOME", 1, 'has no "}"'),
    "shell syntax": ("control: ${HOME:?}", 1, "write ${NAME} or ${NAME:-default}"),
    "nested variable": ("control: ${A:-${B}}", 1, "cannot hold another variable"),
    "empty path": ("control: ''", 1, "the path is empty"),
    "long control path": ("control: /" + "x" * 107, 1, "can have 107 bytes"),
    "water marks": ("low_water: 2MiB\nhigh_water: 1MiB", 2,
                    "low_water (2MiB) cannot be above high_water (1MiB)"),
    "listener's water mark": (
        "max_output: 1MiB\nlisten:\n- url: rpc://127.0.0.1:0\n  high_water: 2MiB", 4,
        "high_water (2MiB) cannot be above max_output (1MiB)"),
    "misspelt url": ("listen:\n- uri: rpc://127.0.0.1:0", 2, 'did you mean "url"?'),
    "no url": ("listen:\n- backlog: 5", 2, 'has no "url"'),
    "server setting in listener": ("listen:\n- url: a\n  workers: 2", 3, "move it to the top"),
    "same address": ("listen:\n- rpc://127.0.0.1:1\n- frames://localhost:1", 3,
                     "that rpc://127.0.0.1:1 (ferry.yaml:2) already has"),
    "address under wildcard": ("listen:\n- rpc://[::1]:1\n- rpc://[::]:1", 3, "already has"),
    "same socket": ("listen:\n- rpc+unix://s\n- frames+unix://./s", 3, "already has"),
    "listener on control": ("control: s\nlisten: rpc+unix://s", 2, "the control socket already"),
    "listener on admin": ("admin: http://127.0.0.1:1\nlisten: rpc://127.0.0.1:1", 2,
                          "the admin listener already has"),
    "admin on control": ("control: s\nadmin: http+unix://s", 2, "the control socket already has"),
    "same module": ("modules:\n- a.so\n- ./a.so", 3, "already listed (ferry.yaml:2)"),
    "misspelt module key": ("modules:\n- path: a.so\n  setings: {}", 3, 'mean "settings"?'),
    "loose module setting": ("modules:\n- path: a.so\n  motd: hi", 3, 'its own "settings"'),
    "list for module settings": (SETTINGS + " [a]", 3, "needs a map, and has a list"),
    "same module setting": (SETTINGS + "\n    a.b: 1\n    a: {b: 2}", 5, "already set on line 4"),
    "long module key": (SETTINGS + " {" + "k" * 256 + ": 1}", 3, "longer than 255 bytes"),
    "large module settings": (f"x-a: &a {'v' * 2**19}\n{SETTINGS} {{k: [{'*a, ' * 8}*a]}}", 1,
                              "larger than 4MiB"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_with_its_line(folder, mistake):
    content, line, message = MISTAKES[mistake]
    output = refusal(folder, content)
    assert f"ferry.yaml:{line}: " in output and message in output, output


@pytest.mark.parametrize("url, message", [
    ("127.0.0.1:7000", "must start with a pipeline"),
    ("rpc://:7000", "it needs a host: 127.0.0.1"),
    ("rpc://*:7000", "it needs a host: 127.0.0.1"),
    ("rpc://7000", "needs a host and a port"),
    ("rpc://127.0.0.1", "needs a host and a port"),
    ("rpc://[::1]", "needs a host and a port"),
    ("rpc://127.0.0.1:65536", "from 0 to 65535"),
    ("rpc://127.0.0.1:http", "from 0 to 65535"),
    ("rpc://127.0.0.1:1/path", "nothing can follow the port"),
    ("rpc://::1:7000", "goes in brackets"),
    ("rpc://[::1:7000", "goes in brackets"),
    ("rpc://[::g]:1", "not an IPv6 address"),
    ("rpc://0:7000", "not an IPv4 address"),
    ("rpc://127.0.0.256:1", "not an IPv4 address"),
    ("rpc:///run/a.sock", "write rpc+unix:///run/a.sock"),
    ("unix:///run/a.sock", "write rpc+unix:///run/a.sock"),
    ("rpc+unx:///run/a.sock", 'did you mean "+unix"?'),
    ("rpc+unix://", "names no file"),
    ("rpc+unix:///" + "x" * 107, "can have 107 bytes"),
    ("rpc+tsl://127.0.0.1:1", 'did you mean "+tls"'),
])
def test_a_bad_url_is_explained(folder, url, message):
    output = refusal(folder, f"listen:\n- '{url}'")
    assert f'ferry.yaml:2: cannot use "{url}": ' in output and message in output, output


def test_a_bad_url_in_a_flag_names_the_flag(folder):
    result = check(folder, "", "--listen", "7000")
    assert result.returncode == 1 and '--listen: cannot use "7000"' in result.stderr


def test_a_setting_that_has_no_flag_is_sent_to_the_file(folder):
    result = check(folder, "", "--max-message=1MiB")
    assert result.returncode == 2 and 'set "max_message" in the file' in result.stderr


def test_a_second_file_is_refused(folder):
    result = check(folder, "", "--config", "more.yaml")
    assert result.returncode == 1 and "only once" in result.stderr


def test_a_file_that_cannot_be_read_is_named(folder):
    assert "cannot read ferry.yaml: No such file" in refusal(folder, None)
    assert "ferry.yaml is larger than 1MiB" in refusal(folder, "#" * 2**20 + "\n")
    (folder / "ferry.yaml").unlink()
    os.mkfifo(folder / "ferry.yaml")
    assert "not a regular file" in refusal(folder, None)


def test_variables_cannot_grow_a_value_past_its_limit(prepare, monkeypatch):
    monkeypatch.setenv("LONG", "x" * 2**16)
    assert "larger than 1MiB" in prepare(text="log_file: " + "${LONG}" * 17).check().stderr


def test_the_reference_matches_the_table_of_settings():
    printed = subprocess.check_output([FERRY, "help", "settings"], text=True)
    assert f"<!-- ferry help settings -->\n{printed}<!-- end -->" in PAGE


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", PAGE, re.S),
                         ids=lambda example: example.split()[0])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_examples_in_the_reference_are_valid(folder, example, encoding):
    (folder / "demo.so").symlink_to(module_path("demo"))
    result = check(folder, example.replace("\n", "\r\n").encode(encoding))
    assert result.returncode == 0, result.stderr


def test_a_server_runs_from_relative_paths_and_variables(prepare, folder):
    server = prepare(env={"WORKERS": "2"}, flags=["--task-workers=0"], text="""
        workers: ${WORKERS}
        task_workers: 3
        modules: [../demo.so]
        listen: [rpc+unix://rpc.sock]
    """)
    (folder / "demo.so").symlink_to(module_path("demo"))
    server.start()
    assert server.url("rpc+unix") == f"rpc+unix://{server.folder}/rpc.sock"
    assert server.rpc("rpc+unix").call("add", 1, 2) == 3
    assert (len(server.pids("io")), len(server.pids("task"))) == (2, 0)


def test_worker_counts_follow_the_affinity_mask(start):
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    server = start(prefix=one_cpu, workers=None, task_workers="auto")
    assert (len(server.pids("io")), len(server.pids("task"))) == (1, 2)
    assert server.log.count("workers: 1, task_workers: 2, since the affinity mask has 1 CPU") == 1


def test_check_refuses_a_file_with_no_listener(folder):
    assert "there is no listener" in refusal(folder, "workers: 1")
    assert check(folder, None, "--listen", "rpc://127.0.0.1:0").returncode == 0
