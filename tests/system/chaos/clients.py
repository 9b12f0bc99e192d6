"""Clients that send numbered traffic, and write down all that they see."""
import contextlib
from time import monotonic

from chaos.history import Call, Session
from support import web
from support.client import Rpc, RpcError, pattern
from support.wait import PATIENCE

ROOMS = "abcd"


class Client:
    """One connection. A step counts once, and returns when all that it sent has been answered."""

    def __init__(self, history, session, connection, random):
        self.history, self.session, self.connection = history, session, connection
        self.random = random

    def greet(self):
        pass

    def call(self, method, subject):
        self.history.calls.append(call := Call(method, subject, self.session, monotonic()))
        return call

    def compose(self):
        self.session.said.append(monotonic())
        return f"{self.session.id} {len(self.session.said)} " + "." * self.size(20000)

    def size(self, most):
        return self.random.randrange(most if self.random.random() < 0.03 else 50)

    def hear(self, text):
        sender, number, _ = text.split(" ")
        self.session.heard[int(sender)].append(int(number))

    def hear_self(self, receive):
        session = self.session
        while len(session.said) not in session.heard[session.id][-4:]:
            receive()
        session.echoed += [monotonic()] * (len(session.said) - len(session.echoed))


class RpcClient(Client):
    connect = Rpc

    def greet(self):
        self.connection.call("subscribe", "chaos")
        self.session.subscribed = monotonic()

    def step(self):
        subjects = {"run": next(self.history.ids), "enter": self.random.choice(ROOMS), "bump": 0}
        calls = [self.call(*each) for each in subjects.items() if self.random.random() < 0.6]
        count, say, *ids = self.connection.begin_all(
            [("tally", self.session.id), ("say", self.compose(), self.compose()),
             *((each.method, each.subject) for each in calls)])
        self.pending = {count: None, say: None} | dict(zip(ids, calls))
        self.counting = count
        while self.pending:
            self.receive()
        self.hear_self(self.receive)

    def receive(self):
        kind, *message = self.connection.receive()
        if kind == 1:
            self.reply(*message)
        elif message[0] == "ran":
            self.session.notes += message[1]
        else:
            self.hear(*message[1])

    def reply(self, call_id, error, value):
        assert call_id in self.pending, f"a second reply to call {call_id}"
        if call := self.pending.pop(call_id):
            call.ended, call.value, call.error = monotonic(), value, error and RpcError(error).code
            call.noted = call.subject in self.session.notes[-4:]
        else:
            assert not error, error
            if call_id == self.counting:
                self.session.counts.append(value)


class HttpClient(Client):
    connect = web.Http

    def step(self):
        body = pattern(self.size(300000))
        request = web.request(f"/tally/{self.session.id}", "POST", body)
        cut = self.random.randrange(len(request))
        call = self.call("run", next(self.history.ids))
        self.connection.send(web.request(f"/run/{call.subject}") + request[:cut])
        outcome = self.connection.response().body.decode()
        call.ended, call.value = monotonic(), call.subject
        call.error = None if outcome == "done" else outcome
        self.connection.send(request[cut:])
        count, _, echo = self.connection.response().body.partition(b" ")
        assert echo == body, "a body came back changed"
        self.session.counts.append(int(count))


class SocketClient(Client):
    connect = web.Http

    def greet(self):
        self.connection.open_socket("/socket")
        self.session.subscribed = monotonic()

    def step(self):
        self.connection.say(f"count {self.session.id}")
        text = self.compose().encode()
        self.connection.send(web.fragments(web.TEXT, text[:2], text[2:]))
        self.hear_self(self.receive)

    def receive(self):
        opcode, payload = self.connection.read_frame()
        if opcode == web.PING:
            self.connection.send(web.frame(web.PONG, payload))
        elif payload.isdigit():
            self.session.counts.append(int(payload))
        else:
            assert opcode == web.TEXT, f"frame {opcode}: {payload}"
            self.hear(payload.decode())


KINDS = [(RpcClient, "rpc"), (RpcClient, "rpc"), (RpcClient, "rpc+tls"), (HttpClient, "http"),
         (HttpClient, "https"), (SocketClient, "http"), (SocketClient, "https")]


class User:
    """Keeps one connection of a kind, and opens another when that ends."""

    def __init__(self, history, kind, url, random, pause):
        self.steps, self.patience = 0, PATIENCE
        self._history, self._kind, self._url = history, kind, url
        self._random, self._pause = random, pause

    def run(self, ending):
        while not ending.is_set():
            session = Session(next(self._history.ids), self._url.partition(":")[0], monotonic())
            self._history.sessions.append(session)
            try:
                self._converse(session, ending)
            except TimeoutError:
                session.failure = "mute"
            except OSError as error:
                session.failure = repr(error)
            session.ended = monotonic()

    def _converse(self, session, ending):
        with contextlib.closing(self._kind.connect(self._url)) as connection:
            connection.socket.settimeout(self.patience)
            session.port = connection.socket.getsockname()[1]
            client = self._kind(self._history, session, connection, self._random)
            client.greet()
            for _ in range(self._random.choice([3, 30, 3000])):
                began = monotonic()
                client.step()
                session.proven = began
                self.steps += 1
                if ending.wait(self._random.uniform(0, 2 * self._pause)):
                    return
