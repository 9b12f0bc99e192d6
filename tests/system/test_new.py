"""`ferry new`, and the tutorial that starts with it."""
import subprocess

import pytest

from support.author import example, install
from support.build import FERRY, ROOT


def new(folder, *words, prefix=()):
    return subprocess.run([*prefix, FERRY, "new", *words], cwd=folder, capture_output=True,
                          text=True)


def test_the_tutorial_works_as_written(start, folder):
    author = install(folder)
    built = author.shell(example("tutorial", "sh", "ferry new"), CFLAGS="-Werror")
    assert "100% tests passed" in built
    author.folder = folder / "shop"
    settings = (author.folder / "ferry.yaml").read_text()
    server = start(binary=author.ferry, text=settings.replace("build/", f"{author.folder}/build/"),
                   env={"RPC_PORT": "0", "TALK_PORT": "0"})
    call, answer = example("tutorial", "console", "ferry call").split("\n", 1)
    assert author.shell(call[2:].replace("rpc://127.0.0.1:7000", server.url())) == answer

    client = server.connect("talk")

    def converse(lines):
        assert [client.ask(line) for line in lines[::2]] == lines[1::2]

    def command(mark):
        author.shell(example("tutorial", "sh", mark).replace(mark, f"{mark} --control $control"),
                     control=server.control)

    converse(example("tutorial", "console", "$ nc").splitlines()[1:])
    command("ferry reload")
    page = (ROOT / "docs/tutorial.md").read_text()
    assert "three\n3: I heard three" in page and "four\n4: you said four" in page
    converse(["three", "3: I heard three"])
    command("ferry rollback")
    converse(["four", "4: you said four"])


def test_the_printed_steps_work_from_a_build_folder(folder):
    (folder / "it's here").mkdir()
    steps = new(folder, "it's here/test/").stdout.splitlines()[2:]
    assert steps.pop() == "  ferry run --config ferry.yaml"
    subprocess.run(["bash", "-ec", "\n".join(steps)], cwd=folder, check=True)
    assert (folder / "it's here/test/build/test.so").exists()


@pytest.mark.parametrize("words, status, reason", [
    ([], 2, "expected the project's name"),
    (["a", "b"], 2, 'unexpected argument "b"'),
    (["--force"], 2, 'unknown flag "--force"'),
    *(([name], 2, "cannot name a module") for name in ["", "/", ".", "my shop", "1st", "a" * 65]),
    (["missing/shop"], 1, "missing/shop: No such file"),
    (["taken"], 1, "taken: File exists"),
])
def test_a_bad_name_changes_nothing(folder, words, status, reason):
    (folder / "taken").mkdir()
    result = new(folder, *words)
    assert (result.returncode, result.stdout) == (status, "") and reason in result.stderr
    assert list(folder.rglob("*")) == [folder / "taken"]


def test_a_failed_write_leaves_nothing_behind(folder):
    result = new(folder, "shop", prefix=["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=1024"])
    assert result.returncode == 1 and "cannot write shop/module.c" in result.stderr
    assert not list(folder.iterdir())
