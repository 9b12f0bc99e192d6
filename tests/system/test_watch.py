"""`ferry run --watch` reloads when a file has been written."""
import os
import shutil
import time
from pathlib import Path

import pytest

from support import tls
from support.build import SOURCES, compile_shared
from support.server import module
from support.wait import wait_for


@pytest.fixture
def path(compiled, folder):
    return folder / shutil.copy(compiled("probe"), folder)


@pytest.fixture
def server(start, path):
    return start(modules=["demo", path], flags=["--watch"])


def wait_tag(client, tag):
    wait_for(lambda: client.call("tag") == tag, f"the tag {tag}")


def test_a_relinked_module_is_loaded(server, path):
    client = server.rpc()
    assert client.call("count") == 1
    compile_shared(SOURCES / "probe.c", path, '-DBUILD_TAG="relinked"')
    wait_tag(client, "relinked")
    assert client.call("count") == 2


def test_a_module_is_not_loaded_until_its_writer_has_finished(server, path, compiled):
    client, content = server.rpc(), compiled("probe", '-DBUILD_TAG="rebuilt"').read_bytes()
    path.unlink()
    with path.open("wb", buffering=0) as file:
        file.write(content[:4096])
        time.sleep(0.5)
        file.write(content[4096:])
    wait_tag(client, "rebuilt")
    assert server.counter("reloads_failed") == 0


def test_a_module_that_appears_whole_and_is_never_closed_is_loaded(server, path, compiled):
    client, draft = server.rpc(), path.with_name("draft")
    shutil.copy(compiled("probe", '-DBUILD_TAG="rebuilt"'), draft)
    with server.frozen(server.pid):
        path.unlink()
        os.link(draft, path)
        draft.unlink()
    wait_tag(client, "rebuilt")


def test_a_change_is_noticed_after_more_events_than_the_kernel_keeps(server, path, compiled):
    client, rebuilt = server.rpc(), compiled("probe", '-DBUILD_TAG="rebuilt"')
    kept = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with (server.frozen(server.pid), path.with_name("a").open("wb", buffering=0) as first,
          path.with_name("b").open("wb", buffering=0) as second):
        for _ in range(kept // 2 + 1):  # in turn, since like events in a row are merged
            first.write(b".")
            second.write(b".")
        shutil.copyfile(rebuilt, path)
    wait_tag(client, "rebuilt")


def test_watching_goes_on_after_a_failure_and_follows_the_new_modules(server, compiled, folder):
    client, other = server.rpc(), folder / "elsewhere/probe.so"
    server.configure(wrokers=2)
    server.wait_log("wrokers")
    other.parent.mkdir()
    shutil.copy(compiled("probe"), other)
    server.configure(wrokers=None, modules=["demo", module(other, size=1)])
    wait_for(lambda: client.call("settings")[2] == 1, "the new configuration")
    shutil.copy(compiled("probe", '-DBUILD_TAG="rebuilt"'), folder / "draft")
    (folder / "draft").replace(other)
    wait_tag(client, "rebuilt")


def test_a_module_that_is_listed_before_it_is_built_is_loaded(server, compiled, folder):
    client, later = server.rpc(), folder / "later/probe.so"
    server.configure(modules=["demo", later])
    server.wait_log("cannot read the module")
    later.parent.mkdir()
    shutil.copy(compiled("probe", '-DBUILD_TAG="rebuilt"'), folder / "draft")
    (folder / "draft").replace(later)
    wait_tag(client, "rebuilt")


def test_new_outbound_authorities_are_loaded(start, folder):
    trusted = shutil.copy(tls.authority().path, folder / "trusted.pem")
    server = start(outbound_ca=trusted, flags=["--watch"])
    shutil.copy(tls.Certificate("another", issues=True).path, trusted)
    server.wait_counter("reloads")


def test_switching_a_symbolic_link_reloads(start, compiled, folder):
    link = folder / "probe.so"
    link.symlink_to(compiled("probe"))
    client = start(modules=[link], flags=["--watch"]).rpc()
    (folder / "draft").symlink_to(compiled("probe", '-DBUILD_TAG="rebuilt"'))
    (folder / "draft").replace(link)
    wait_tag(client, "rebuilt")


def test_other_files_in_the_same_folders_are_ignored(server, path):
    path.with_name("probe.o").write_bytes(b"object")
    server.config_path.with_name("notes.txt").write_text("text")
    time.sleep(0.4)
    assert server.generation() == 1


def test_watching_survives_a_clean_build_and_a_switched_folder(start, compiled, folder):
    def build(release, tag):
        path = folder / release / "modules/probe.so"
        path.parent.mkdir(parents=True)
        shutil.copy(compiled("probe", f'-DBUILD_TAG="{tag}"'), folder / "draft")
        (folder / "draft").replace(path)

    build("one", "first")
    (folder / "current").symlink_to("one")
    client = start(modules=[folder / "current/modules/probe.so"], flags=["--watch"]).rpc()
    shutil.rmtree(folder / "one")
    build("one", "rebuilt")
    wait_tag(client, "rebuilt")
    build("two", "first")
    (folder / "next").symlink_to("two")
    (folder / "next").replace(folder / "current")
    wait_tag(client, "first")
