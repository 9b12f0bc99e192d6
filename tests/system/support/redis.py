"""Redis clients: a bare one that shows each reply as it is, and Redis's own programs."""
import subprocess

from support.client import Connection, address
from support.wait import PATIENCE


def request(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Redis(Connection):
    """A status or an error comes back as text with its "+" or "-", and a string as bytes."""

    def call(self, *words):
        self.send(request(*words))
        return self.reply()

    def reply(self):
        line = self.read_line()
        assert line.endswith("\r")
        kind, rest = line[0], line[1:-1]
        if kind == ":":
            return int(rest)
        if kind == "*":
            return [self.reply() for _ in range(int(rest))]
        if kind == "$":
            return None if rest == "-1" else self.read(int(rest) + 2)[:-2]
        return line[:-1]


def connect(server, **options):
    return server.adopt(Redis(server.url("kv"), **options))


def command_line(program, server, *args):
    host, port = address(server.url("kv"))[1][:2]
    return [program, "-h", host, "-p", str(port), *map(str, args)]


def run(program, server, *args, **options):
    """Runs redis-cli or redis-benchmark, which must have no complaint, and returns its output."""
    result = subprocess.run(command_line(program, server, *args), capture_output=True,
                            timeout=4 * PATIENCE, **options)
    assert (result.returncode, result.stderr) == (0, b""), result
    return result.stdout.decode()
