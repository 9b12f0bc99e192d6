"""Third-party MessagePack-RPC clients."""
import json
import os
import subprocess
import sys

import pytest

from support.client import address
from support.wait import PATIENCE

# pynvim takes over its process's event loop and signals, so it gets a process of its own.
PYNVIM = """
import json, sys
from pynvim import msgpack_rpc

def connect():
    where = json.loads(sys.argv[1])
    if isinstance(where, str):
        return msgpack_rpc.socket_session(where)
    return msgpack_rpc.tcp_session(*where)

session = connect()
seen = {"sum": session.request("add", 2, 3), "echo": session.request("echo", {"a": [1.5, None]}),
        "work": session.request("work", 1)}
session.request("count", async_=True)
seen["count"] = session.request("count")
session.request("push", "news", 7)
seen["pushed"] = list(session.next_message())
session.error_wrapper = Exception
try:
    session.request("add", 1)
except Exception as error:
    seen["error"] = str(error).partition(":")[0]
seen["pids"] = sorted({session.request("pid"), connect().request("pid")})
print(json.dumps(seen))
"""

NEOVIM = """
local channel = vim.fn.sockconnect("tcp", vim.env.ADDRESS, {rpc = true})
vim.rpcnotify(channel, "count")
vim.rpcrequest(channel, "push", "nvim_command", "let g:pushed = 7")
vim.wait(30000, function() return vim.g.pushed ~= nil end)
io.stdout:write(vim.fn.json_encode({
  sum = vim.rpcrequest(channel, "add", 2, 3),
  echo = vim.rpcrequest(channel, "echo", {a = {1.5, "text"}}),
  work = vim.rpcrequest(channel, "work", 1),
  count = vim.rpcrequest(channel, "count"),
  pushed = vim.g.pushed,
  error = select(2, pcall(vim.rpcrequest, channel, "add", 1)),
}))
"""


def run(*command, **options):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            timeout=2 * PATIENCE, **options)
    assert result.returncode == 0 and result.stdout, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("scheme", ["rpc", "rpc+unix"])
def test_pynvim_gets_answers_from_several_workers(start, scheme):
    server = start(modules=["demo", "probe"], listen=[scheme], workers=2, stall_skip="20s")
    _, where = address(server.url(scheme))
    assert run(sys.executable, "-c", PYNVIM, json.dumps(where)) == {
        "sum": 5, "echo": {"a": [1.5, None]}, "work": 1, "count": 2, "error": "args",
        "pushed": ["notification", "news", [7]], "pids": sorted(server.pids())}


def test_neovim_calls_and_is_notified(start, folder):
    server = start(modules=["demo", "probe"])
    (folder / "client.lua").write_text(NEOVIM)
    env = {"PATH": os.environ["PATH"], "HOME": folder, "ADDRESS": server.url().partition("//")[2]}
    seen = run("nvim", "--headless", "--clean", "-c", "luafile client.lua", "-c", "quit",
               cwd=folder, env=env)
    assert "args: " in seen.pop("error")
    assert seen == {"sum": 5, "echo": {"a": [1.5, "text"]}, "work": 1, "count": 2, "pushed": 7}
