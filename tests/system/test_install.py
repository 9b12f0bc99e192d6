"""What `cmake --install` and the Debian package give, away from the checkout and the build."""
import re
import subprocess

import pytest

from support.author import Author, example, install
from support.build import BUILD, FERRY, ROOT

SHIPPED = sorted(each.name for each in (ROOT / "worker/modules").iterdir())


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    return install(tmp_path_factory.mktemp("author"))


def files(prefix):
    return sorted(each.relative_to(prefix) for each in prefix.rglob("*") if each.is_file())


def serves_through_a_reload(start, binary, modules):
    server = start(binary=binary, flags=["--module", "demo"])
    assert server.status()["modules"][0]["path"] == str(modules.resolve() / "demo.so")
    client = server.rpc()
    assert client.call("count") == 1
    server.reload()
    assert (client.call("count"), client.call("work", 0)) == (2, 0)


def test_a_build_finds_its_modules_by_name(start):
    serves_through_a_reload(start, FERRY, BUILD / "modules")


def test_a_moved_installation_serves_through_a_link(start, author, folder):
    (folder / "link").symlink_to(author.ferry)
    serves_through_a_reload(start, folder / "link", author.prefix / "lib/ferry/modules")


def test_a_misspelt_shipped_module_gets_a_suggestion(prepare):
    result = prepare(text="modules: [dmeo]").check()
    assert result.returncode == 1
    assert re.search(r'ferry.yaml:1: no module "dmeo" is shipped in /.*did you mean "demo"',
                     result.stderr)


def test_the_page_lists_what_is_installed(author):
    _, table, modules, _ = (ROOT / "docs/install.md").read_text().split("\n## ")
    listed = re.findall(r"`((?:bin|lib|include|share)/[^`]*)`", table)
    assert not [each for each in listed if not (author.prefix / each).exists()]
    assert not [each for each in files(author.prefix) if not str(each).startswith(tuple(listed))]
    assert sorted(each.stem for each in (author.prefix / "lib/ferry/modules").iterdir()) == SHIPPED
    assert not [name for name in SHIPPED if f"`{name}`" not in modules]


def test_the_installed_manual_links_only_to_what_is_installed(author):
    links = [(page, target) for page in (author.prefix / "share/doc").rglob("*.md")
             for target in re.findall(r"\]\((?!\w+:)([\w./-]+)[)#]", page.read_text())]
    assert links and not [link for link in links if not (link[0].parent / link[1]).exists()]


def test_nothing_installed_points_back(author):
    for path in [*author.prefix.rglob("*.cmake"), *author.prefix.rglob("*.pc")]:
        assert not re.search(rf"{re.escape(str(ROOT))}/|/first\b", path.read_text()), path
    assert "PATH)" not in author.shell("readelf -d prefix/bin/ferry prefix/lib/ferry/modules/*")


def test_the_harness_links_by_pkg_config_and_keeps_its_names_to_itself(author):
    (author.folder / "test.c").write_text(example("modules", "c", "ferry_harness_start"))
    (author.folder / "module.c").write_text(example("modules", "c", '"lines number"')
                                            + "int settings, self; void buffer_free(void) {}")
    author.shell("cc test.c module.c $(pkg-config --cflags --libs ferry-harness); ./a.out")


def test_the_package_holds_the_same_files_and_serves(start, author, folder):
    # For Makefiles, cpack would first rebuild whatever has changed, under the other tests.
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder,
                    "-D", "CPACK_CMAKE_GENERATOR=Ninja",
                    "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"], check=True)
    packaged = Author(folder / "root/usr", folder)
    needs = packaged.shell("dpkg-deb -x ferry_*.deb root; dpkg-deb -f ferry_*.deb Depends")
    assert {"libc6", "libuv1", "libssl3"} <= {each.split()[0] for each in needs.split(",")}
    assert files(packaged.prefix) == files(author.prefix)
    serves_through_a_reload(start, packaged.ferry, packaged.prefix / "lib/ferry/modules")


def test_the_man_page_has_every_command_flag_and_setting(author):
    page = author.shell("zcat prefix/share/man/man1/ferry.1.gz | groff -man -ww -Tascii -P-cbou")
    assert page.startswith("FERRY(1)") and "warning:" not in page
    commands = re.findall(r"^  ([a-z]+)  ", author.shell("ferry help"), re.M)
    helps = author.shell("".join(f"ferry help {each}\n" for each in commands))
    flags = re.findall(r"^  (--[a-z-]+)", helps, re.M)
    settings = re.findall(r"^\| `(\w+)`", author.shell("ferry help settings"), re.M)
    assert commands and flags and settings
    for word in *(f"ferry {each}" for each in commands), *flags, *settings:
        assert re.search(rf"^ +{word}(\s|$)", page, re.M), word


@pytest.mark.parametrize("line, offered", [
    ("r", "run reload rollback"),
    ("help se", "settings"),
    ("reload --f", "--force"),
    ("run --watch --li", "--listen"),
    ("run --log-level ", "debug info warn error"),
    ("run --log-level = w", "warn"),
    ("run --module de", "demo"),
    ("check --config pre", "prefix"),
    ("run --workers ", ""),
    ("nonsense --", ""),
])
def test_bash_completes(author, line, offered):
    words = " ".join(f"'{word}'" for word in line.split(" "))
    assert author.shell(f"""set +e
        source prefix/share/bash-completion/completions/ferry
        COMP_WORDS=(ferry {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _ferry ferry "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}" """) == offered + "\n"
