"""The code in the README and the manual compiles, loads, and does what its page says."""
import re
import subprocess

import pytest

from support.build import BUILD, ROOT, SANITIZED, compile_shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [(page.stem, code) for page in PAGES
          for code in re.findall(r"^```c\n(.*?)^```", page.read_text(), re.M | re.S)]
MODULES = [(page, code) for page, code in BLOCKS if "FERRY_MODULE" in code and "#include" in code]


def save(folder, name, code):
    (folder / f"{name}.c").write_text(code)
    return folder / f"{name}.c"


def block(page, mark):
    [code] = [code for name, code in BLOCKS if name == page and mark in code]
    return code


def build(folder, code):
    return compile_shared(save(folder, "example", code), folder / "example.so", "-Wall", "-Werror")


@pytest.mark.parametrize("code", [code for _, code in MODULES], ids=[page for page, _ in MODULES])
def test_a_whole_module_compiles_cleanly(folder, code):
    assert build(folder, code).exists()


@pytest.mark.parametrize("page, method, args, result", [
    ("README", "hello", [], "Hello, World!"),
    ("modules", "sum", [2, 3], 5),
    ("modules", "greet", [], "Hi"),
    ("tasks", "price", [7], 7.0),
])
def test_a_method_answers(start, folder, page, method, args, result):
    server = start(modules=[str(build(folder, block(page, f'ferry_method(m, "{method}"')))])
    assert server.rpc().call(method, *args) == result


def test_the_versioned_state_registers(prepare, folder):
    module = build(folder, block("reload", "min_version"))
    assert prepare(modules=[str(module)]).check().returncode == 0


def test_the_harness_example_passes(folder):
    sources = [save(folder, "test", block("modules", "ferry_harness_start")),
               save(folder, "numbered", block("modules", '"lines number"'))]
    flags = ["-fsanitize=address,undefined"] if SANITIZED else []
    subprocess.run(["cc", *flags, "-I", ROOT / "shared/include", *sources,
                    BUILD / "libferry_harness.a", "-luv", "-lnettle", "-o", folder / "test"],
                   check=True)
    subprocess.run([folder / "test"], check=True)


def test_the_messaging_examples_do_what_they_say(start, folder):
    marks = "export", "talk", "bid"
    for mark in marks:
        build(folder, block("messaging", f'(m, "{mark}"')).rename(folder / f"{mark}.so")
    server = start(modules=[str(folder / f"{mark}.so") for mark in marks], listen=["rpc", "talk"],
                   workers=2)
    client = server.rpc()
    assert client.call("export") == "done"
    assert [client.notification() for _ in range(2)] == [["progress", [50]], ["progress", [100]]]
    assert [server.rpc().call("bid", "vase", amount) for amount in (5, 3, 8)] == [5, 5, 8]
    first, second = server.connect("talk"), server.connect("talk")
    assert first.read_line() == second.read_line() == "welcome"
    first.send(b"hello\n")
    assert second.read_line() == "hello"
    second.send(b"hi\n")
    assert first.read_line() == "hi"


def test_every_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
