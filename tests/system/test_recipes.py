"""The recipes, and the server on the page for Netty's users, do what their pages say."""
import contextlib
import os
import sqlite3
import struct
from pathlib import Path

from support.author import example
from support.build import compile_shared
from support.client import frame
from support.server import module


def build(folder, page, mark, *flags):
    (folder / "example.c").write_text(example(page, "c", mark))
    return compile_shared(folder / "example.c", folder / "example.so", *flags)


def test_task_workers_are_a_pool_of_database_connections(start, folder):
    users = build(folder, "recipes", "sqlite3.h", "-lsqlite3")
    with contextlib.closing(sqlite3.connect(folder / "users.db", isolation_level=None)) as db:
        db.executescript(example("recipes", "sql"))
        server = start(modules=["demo", module(users, database=folder / "users.db")],
                       task_workers=2)
        client = server.rpc()
        ada = client.call("add_user", "Ada")
        assert "UNIQUE" in str(client.error("add_user", "Ada"))
        assert client.call("user_name", 99) is None

        db.execute("BEGIN IMMEDIATE")
        blocked = client.begin("add_user", "Bob")
        assert (client.call("add", 1, 2), client.call("user_name", ada)) == (3, "Ada")
        assert blocked not in client.replies
        db.execute("COMMIT")
        bob = client.result(blocked)

    (folder / "empty.db").touch()
    refusal = server.reload_fails(modules=["demo", module(users, database=folder / "empty.db")])
    server.expect_errors("no such table: users")
    assert "no such table: users" in refusal and client.call("user_name", bob) == "Bob"


def test_workers_share_one_edition_of_a_data_file(start, folder):
    prices = build(folder, "recipes", "MAP_POPULATE")

    def edition(name, data):
        (folder / name).write_bytes(data)
        return [module(prices, prices=folder / name)]

    def table(factor):
        return b"".join(struct.pack("=QQ", item, factor * item) for item in range(0, 2000, 2))

    server = start(modules=edition("1.bin", table(10)), workers=2)
    client = server.rpc()
    assert (client.call("price_of", 1998), client.error("price_of", 7).code) == (19980, "unknown")
    for pid in server.pids():
        [mapping] = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                     if line.endswith("1.bin")]
        assert (mapping[1], int(mapping[4])) == ("r--s", os.stat(folder / "1.bin").st_ino)

    server.reload(modules=edition("2.bin", table(20)))
    assert client.call("price_of", 2) == 40
    server.expect_errors("cut short")
    assert "cut short" in server.reload_fails(modules=edition("3.bin", table(30)[:-1]))
    server.succeeds("rollback")
    assert client.call("price_of", 2) == 20


def test_the_netty_pages_server_echoes_frames(start, folder):
    client = start(modules=[build(folder, "netty", "")], listen=["echo"]).connect("echo")
    client.send(frame(b"one") + frame(b"two"))
    assert client.read(14) == frame(b"one") + frame(b"two")
