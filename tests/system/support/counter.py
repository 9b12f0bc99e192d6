"""A client for modules/counter.c, the pipeline that reload tests move."""
import json

from support.client import Connection
from support.server import module


def release(**settings):
    """The settings of a server that runs such a release of the module."""
    return {"modules": ["demo", module("counter", **settings)],
            "listen": ["rpc", settings.get("pipeline", "counter")]}


class Counter(Connection):
    """Knows what its count must be."""

    def __init__(self, url, window=None):
        super().__init__(url, window)
        self.counted = 0

    def count(self, *_):
        """Fails unless the count goes on from the last. Also a step for Load."""
        self.counted += 1
        assert self.ask("count") == str(self.counted)

    def describe(self):
        return json.loads(self.ask("describe"))

    @property
    def generation(self):
        return self.describe()["generation"]

    @property
    def pid(self):
        return self.describe()["pid"]


def counters(server, count, **options):
    """That many clients, whose counts differ."""
    clients = [server.adopt(Counter(server.url("counter"), **options)) for _ in range(count)]
    for index, client in enumerate(clients):
        for _ in range(1 + index % 5):
            client.count()
    return clients


def marked(clients):
    """Makes the hooks of these connections raise the module's faults."""
    for client in clients:
        client.ask("mark")
    return clients


def generations(clients):
    """The generation that serves each client, after a check that its state is whole."""
    for client in clients:
        client.count()
    return [client.generation for client in clients]
