"""The headers, the list of exports, the binaries and the reference all name the same API."""
import re
import subprocess

from support.build import BUILD, FERRY, ROOT

INCLUDE = ROOT / "shared/include"


def output(*command):
    return subprocess.check_output(command, text=True)


def declared(header, folder):
    """The functions that ferry provides, as the compiler reads the header."""
    output("gcc", "-fsyntax-only", "-aux-info", folder / "aux", "-I", INCLUDE, "-xc",
           INCLUDE / header)
    names = set(re.findall(r" extern .*?\b(ferry_\w+) \((?!\*)", (folder / "aux").read_text()))
    assert "ferry_method" in names
    return names - {"ferry_module_init"}


def defined(*arguments):
    """Without the C library's variables, which an executable holds for it, and the sanitizers'."""
    names = output("nm", "--defined-only", "--format=just-symbols", *arguments).split()
    return {name for name in names if "@" not in name and not name.startswith("_")}


def test_the_exports_are_the_list_and_the_header(folder):
    listed = re.findall(r"^ +(\S+);$", (INCLUDE / "ferry.exports").read_text(), re.M)
    assert listed == sorted(declared("ferry.h", folder)), "update shared/include/ferry.exports"
    assert defined("--dynamic", FERRY) == set(listed)


def test_the_header_draws_no_warning_from_c_or_cpp():
    for compiler, language in ("gcc", "-std=c99"), ("g++", "-std=c++11"):
        output(compiler, language, "-fsyntax-only", "-Werror", "-Wall", "-Wextra", "-Wpedantic",
               "-Wconversion", "-Wshadow", "-Wcast-qual", "-x", "c++" if "+" in language else "c",
               INCLUDE / "ferry.h")


def test_the_harness_library_has_the_whole_api_and_nothing_else(folder):
    library = BUILD / "packaging/libferry_harness.a"
    assert defined("--extern-only", library) == declared("ferry_harness.h", folder)


def test_a_shipped_module_exports_only_its_two_symbols():
    for name in (ROOT / "worker/modules").iterdir():
        exported = defined("--dynamic", BUILD / f"modules/{name.name}.so")
        exported.discard("lprofDirMode")  # from the runtime that scripts/coverage links
        assert exported == {"ferry_module_abi", "ferry_module_init"}


def test_the_reference_is_current_and_complete(folder):
    page = (ROOT / "docs/api.md").read_text()
    assert page == output(ROOT / "scripts/packaging/api"), "run scripts/packaging/api > docs/api.md"
    assert declared("ferry_harness.h", folder) <= set(re.findall(r"(ferry_\w+)\(", page))
