"""The examples in the pages on HTTP and WebSocket compile, and do what the pages say."""
import re

from support.build import ROOT, compile_shared
from support.web import connect, request


def serve_examples(start, folder, page):
    modules = []
    for number, code in enumerate(re.findall(r"```c\n(.*?)```", (ROOT / page).read_text(), re.S)):
        source = folder / f"example{number}.c"
        source.write_text(code)
        modules.append(compile_shared(source, source.with_suffix(".so"), "-Wall", "-Werror"))
    return start(modules=modules, listen=["http"])


def test_the_http_examples(start, folder):
    server = serve_examples(start, folder, "docs/http.md")
    client, follower = connect(server), connect(server)
    assert client.ok("/hello/Ada") == client.ok("/slow/Ada") == b"Hello, Ada"
    assert client.fetch("/account/name").status == 401
    assert client.ok("/account/name", Cookie="session=open-sesame") == b"Ada"
    assert client.ok("/numbers").split() == [b"%d" % number for number in range(1, 50001)]
    assert client.ok("/weigh", "PUT", bytes(300000)) == b"300000 bytes"
    follower.send(request("/news"))
    follower.read_head()
    client.ok("/news", "POST", b"Ferry docks")
    assert follower.read_event() == b"data: Ferry docks\nevent: headline\n\n"


def test_the_websocket_examples(start, folder):
    server = serve_examples(start, folder, "docs/websocket.md")
    assert connect(server).open_socket("/echo").say("hello").read_text() == "hello"
    first, second = (connect(server).open_socket("/square", Origin="https://example.com",
                                                 Sec_WebSocket_Protocol="square.v1")
                     for _ in range(2))
    assert first.say("hello").read_text() == second.read_text() == "hello"
