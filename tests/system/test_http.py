"""Requests and responses: routes, guards, framing, limits, and real clients."""
import email.utils
import re
import subprocess
import time
from urllib.parse import quote

import pytest

from support import tls
from support.build import KIB, MIB
from support.client import pattern
from support.web import chunks, connect, plain_and_tls, request


@pytest.fixture
def server(start):
    return start(modules=["demo", "web"], listen=["http"], task_workers=2)


@pytest.fixture
def client(server):
    return connect(server)


def curl(*args, **options):
    return subprocess.run(["curl", "-q", "-sS", "--noproxy", "*", "--cacert", tls.authority().path,
                           *args], check=True, capture_output=True, **options).stdout


@plain_and_tls
def test_curl_keeps_one_connection_through_every_kind_of_request(start, scheme):
    url, body = start(modules=["demo", "web"], listen=[scheme]).url(scheme), pattern(3 * MIB)
    assert curl("-w", " %{http_code} %{num_connects}\n", *(url + path for path in (
        "/plaintext", "/missing", "/download/0", "/word/later"))) == (
        b"Hello, World! 200 1\nnot found\n 404 0\n 200 0\nlater 200 0\n")
    assert curl("--data-binary", "@-", url, input=body) == body
    assert curl("--data-binary", "@-", "-H", "Transfer-Encoding: chunked", url, input=body) == body
    assert curl("-T", "-", f"{url}/upload", input=body) == b"%d" % len(body)
    assert curl(f"{url}/download/{len(body)}") == body
    assert curl("--http1.0", f"{url}/download/{len(body)}") == body
    assert b"Content-Length: 13\r\n" in curl("-I", f"{url}/plaintext")


def test_plaintext_has_its_type_and_a_date_that_advances(client):
    began = int(time.time()) - 1
    first = client.fetch("/plaintext")
    assert (first.body, first.headers["content-type"]) == (b"Hello, World!", "text/plain")
    date = email.utils.parsedate_to_datetime(first.headers["date"])
    assert email.utils.format_datetime(date, usegmt=True) == first.headers["date"]
    assert began <= date.timestamp() <= time.time()
    time.sleep(1.1)
    assert client.fetch("/plaintext").headers["date"] != first.headers["date"]


def test_the_most_specific_route_that_has_the_method_answers(client):
    for method, target, route, parameters in [
        ("GET", "/users/7", "GET /users/{id}", {"id": "7"}),
        ("GET", "/users/me", "GET /users/{id}", {"id": "me"}),
        ("POST", "/users/me", "POST /users/me", {}),
        ("POST", "/%75sers/m%65", "POST /users/me", {}),
        ("PURGE", "/users/me/posts", "/users/{id}/posts", {"id": "me"}),
        ("GET", "/users/a%2Fb+c%20%C3%A9?id=no", "GET /users/{id}", {"id": "a/b+c é"}),
        ("GET", "/files/a/b%20c/", "GET /files/{rest...}", {"rest": "a/b c/"}),
        ("GET", "/files/", "GET /files/{rest...}", {"rest": ""}),
        ("GET", "/a%20b/é", "GET /a b/é", {}),
        ("GET", "http://other:1/users/7?x", "GET /users/{id}", {"id": "7"}),
    ]:
        seen = client.inspect(target, method)
        assert seen["route"] == route
        assert {name: seen[name] for name in ("id", "rest") if name in seen} == parameters
    assert seen["host"] == "other:1"


def test_unrouted_requests_get_404_or_405_and_keep_the_connection(client):
    for target in "/missing", "/users", "/users/", "/users/7/", "/files", "//plaintext":
        assert client.fetch(target, "POST", b"unread").status == 404
    refused = client.fetch("/users/me", "PUT", bytes(MIB))
    assert (refused.status, refused.headers["allow"]) == (405, "POST, GET, HEAD, DELETE")
    options = client.fetch("/plaintext", "OPTIONS")
    assert (options.status, options.headers["allow"]) == (204, "GET, HEAD")
    assert client.fetch("*", "OPTIONS").status == 204


@pytest.mark.parametrize("route, role", [("later", "io"), ("blocking", "task"),
                                         ("blocking-later", "task")])
def test_a_route_sees_the_same_request_wherever_and_whenever_it_runs(client, route, role):
    client.send(request(f"/{route}/a%20b?p&q=1+%2B%zz&q=2", "POST", b"e=&f=x%26y",
                        Cookie="cc=1; c=2", X_Each=" \tspaced out "))
    client.send(request("/echo", "POST", bytes(1000)))
    response = client.response()
    assert response.headers["x-seen"] == "yes"
    assert response.body.decode().splitlines() == [
        f"route={route}", "method=POST", f"path=/{route}/a b", "id=a b", "q=1 +%zz", "f=x&y",
        "host=test", "cookie=2", "peer=127.0.0.1", "body=e=&f=x%26y", f"role={role}",
        "each=spaced out"]


def test_responses_without_a_body_have_none(client):
    for target, framing in [("/plaintext", "content-length"), ("/missing", "content-length"),
                            ("/blocking/1", "content-length"), ("/stream/a", "transfer-encoding"),
                            ("/download/9", "transfer-encoding")]:
        client.send(request(target, "HEAD"))
        assert client.read_head().headers[framing] != "0"
    for status in 204, 304:
        assert "content-length" not in client.fetch(f"/obey?status={status}").headers
    assert client.fetch("/obey?status=299")[::2] == (299, b"done")


def test_a_connection_ends_when_either_side_says_so(server):
    for target, options in [("/echo", {"version": "1.0", "Host": None}),
                            ("/echo", {"Connection": "TE, Close"}),
                            ("/blocking-obey?name=Connection&value=close", {})]:
        client = connect(server)
        client.send(request(target, **options) + request("/plaintext"))
        client.expect_refusal(200)
    client = connect(server)
    for _ in range(2):
        response = client.fetch("/echo", version="1.0", Connection="Keep-Alive")
        assert response.headers["connection"] == "keep-alive"


@plain_and_tls
def test_pipelined_replies_keep_order_when_some_are_offloaded(start, scheme, gate):
    client = connect(start(modules=["web"], listen=[scheme], task_workers=2), scheme)
    kinds = [lambda n: (request("/echo", "POST", b"%d" % n), b"%d" % n),
             lambda n: (request("/blocking-echo", "POST", b"%d" % n), b"%d" % n),
             lambda n: (request(f"/word/{n}"), b"%d" % n),
             lambda n: (request(f"/download/{n * 3000}"), pattern(n * 3000)),
             lambda n: (request("/private/echo", "POST", b"%d" % n, Authorization="a"), b"%d" % n)]
    exchanges = [(request(f"/word/first?gate={gate.name}"), b"first"),
                 *(kinds[n % len(kinds)](n) for n in range(200))]
    client.send(b"".join(sent for sent, _ in exchanges))
    client.half_close()
    gate.wait()
    gate.open()
    for _, body in exchanges:
        assert client.response().body == body
    assert client.read_to_end() == b""


def test_a_guard_stands_before_everything_below_its_path(client):
    for target in ("/private", "/private/", "/private/a/b", "/%70rivate/blocking",
                   "http://test/private/x"):
        assert client.fetch(target, "POST", b"unread")[::2] == (401, b"who?")
    assert client.fetch("/privateer").status == 404
    for target in "/private/x", "/private/blocking", "/private/homes/ada/x":
        response = client.fetch(target, Authorization="ada")
        assert b"user=ada\n" in response.body and response.headers["x-guard"] == "login"
    assert client.fetch("/private/homes/bob/x", Authorization="ada").status == 403
    client.send(request("/private/homes/bob", "HEAD", Authorization="ada"))
    assert client.read_head().status == 403


def test_no_spelling_of_a_path_reaches_a_wildcard_past_its_guard(server):
    for target, status in [("/files/secret/x", 403), ("/files/s%65cret/x", 403),
                           ("/files/secret%2Fx", 404), ("/files//secret/x", 404),
                           ("/files/./secret/x", 400), ("/files/a/%2e%2E/secret/x", 400),
                           ("/files/secret%00/x", 400), ("/files/.secret/..x", 200)]:
        assert connect(server).fetch(target).status == status, target


def test_continue_is_sent_only_for_a_body_that_is_wanted(server, client):
    asking = {"method": "POST", "Expect": "100-continue", "Content_Length": 4}
    client.send(request("/private/echo", Authorization="ada", **asking))
    assert client.read_head().status == 100
    client.send(b"body")
    assert client.response().body == b"body"
    client.send(request("/private/echo", **asking))
    client.expect_refusal(401)


@pytest.mark.parametrize("route", ["/obey", "/blocking-obey"])
def test_failures_become_statuses_and_keep_their_causes_in_the_log(server, client, route):
    assert client.fetch(f"{route}?code=2")[::2] == (400, b"the private cause\n")
    for code, status, body in (1, 500, b"failed\n"), (12, 503, b"busy\n"), (13, 504, b"timeout\n"):
        response = client.fetch(f"{route}?code={code}&name=X-Early&value=1")
        assert response[::2] == (status, body) and "x-early" not in response.headers
    server.wait_log(f'route "{route}" of module web failed: failed: the private cause')
    assert (server.counter("http_client_errors"), server.counter("http_server_errors")) == (1, 3)


def test_a_crash_in_a_blocking_route_costs_one_response(server, client):
    server.expect_crash()
    assert client.fetch("/blocking-obey?fault=abort")[::2] == (500, b"lost\n")
    assert client.ok("/blocking-obey") == b"done"


def test_a_blocking_route_can_tell_that_its_deadline_has_passed(start):
    server = start(modules=["web"], listen=["http"], task_timeout="200ms", task_grace="1h")
    assert connect(server).fetch("/until-cancelled").status == 504
    assert server.stop() == 0


@pytest.mark.parametrize("route", ["/obey", "/blocking-obey"])
def test_a_header_cannot_split_or_reframe_a_response(client, route):
    for name, value in [("X-A", "a\r\nX-Evil: 1"), ("X-A", "long enough\nX-Evil: 1"),
                        ("X-A", "a\rb"), ("X-A", "a\0b"), ("X-A", "12345678\x7f12345678"),
                        ("X-Evil: 1\r\nX-A", "a"), ("", "a"), ("Content-Type", "a\nX-Evil: 1"),
                        ("content-length", "0"), ("Transfer-Encoding", "chunked")]:
        response = client.fetch(f"{route}?name={quote(name)}&value={quote(value)}")
        assert response[::2] == (500, b"invalid\n") and not {"x-evil", "x-a"} & {*response.headers}
    assert client.fetch(f"{route}?status=101").status == 500
    assert client.fetch(f"{route}?name=X-A&value=%C3%A9%09!").headers["x-a"] == "é\t!"


POST = b"POST /echo HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
REFUSED = {400: [
    *(POST + fields + b"\r\n\r\n0\r\n\r\n" for fields in [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 5",
        b"Content-Length: 5\r\nContent-Length: 5", b"Content-Length: 5, 5", b"Content-Length: +5",
        b"Content-Length: -1", b"Content-Length: 0x5", b"Content-Length:", b"Content-Length : 5",
        b"Content-Length: 18446744073709551621", b"Transfer-Encoding: identity",
        b"Transfer-Encoding: chunked, gzip", b"Transfer-Encoding:", b"Transfer-Encoding: xchunked",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding:\x0bchunked", b"Transfer-Encoding:\r\n chunked", b" Content-Length: 5",
        b"A: b\nContent-Length: 5", b"A: b\rContent-Length: 5", b"A: \0", b": b", b"A",
        b"Host: b"]),
    *(CHUNKED + body for body in [
        b"5\nhello\r\n0\r\n\r\n", b"5\r\nhello\n0\r\n\r\n", b"5\r\nhello!\r\n0\r\n\r\n", b"\r\n",
        b"0x5\r\n", b"-5\r\n", b" 5\r\n", b"5 \r\n", b"5;a\rb\r\n", b"10000000000000005\r\n",
        b"5;" + b"a" * 5000, b"0\r\nGET / HTTP/1.1\r\n\r\n", b"0\r\n\n"]),
    *(line + b"\r\nHost: a\r\n\r\n" for line in [
        b"GET /", b"GET  / HTTP/1.1", b"GET / HTTP/1.1 ", b"GET / http/1.1", b" / HTTP/1.1",
        b"GET /a b HTTP/1.1", b"GET /\t HTTP/1.1", b"GET a HTTP/1.1", b"GET * HTTP/1.1",
        b"GET /%zz HTTP/1.1", b"GET /#a HTTP/1.1", b"GET http://u@a/ HTTP/1.1",
        b"GET ftp://a/ HTTP/1.1", b"GET ?a HTTP/1.1", b"\x16\x03\x01"]),
    b"GET / HTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", b"GET / HTTP/1.1\n\n",
    b"POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"],
    417: [POST + b"Expect: wonders\r\n\r\n"],
    501: [POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n", b"CONNECT a:1 HTTP/1.1\r\n\r\n"],
    505: [b"GET / HTTP/2.0\r\n\r\n"]}


def test_what_could_be_read_in_two_ways_is_refused_and_ends_the_connection(server):
    for status, cases in REFUSED.items():
        for sent in cases:
            print(sent[:200])
            with connect(server) as client:
                client.send(request("/plaintext") + sent + request("/plaintext"))
                assert client.response().status == 200
                client.expect_refusal(status)
    assert server.counter("messages_malformed") == len(REFUSED[400])


@plain_and_tls
def test_the_default_limits_are_exact(start, scheme):
    server = start(modules=["web"], listen=[scheme])
    client, body = connect(server, scheme), pattern(16 * MIB)
    filler = "a" * (64 * KIB - len(request("/blocking-echo", "POST", body, A="")) + len(body))
    assert client.ok("/blocking-echo", "POST", body, A=filler) == body
    client.send(CHUNKED + chunks(body[:MIB], body[MIB:]))
    assert client.response().body == body
    for status, sent in [
        (431, request("/blocking-echo", "POST", Content_Length=len(body), A=filler + "a")),
        (431, CHUNKED + b"0\r\n" + b"A: b\r\n" * 11000),
        (414, request("/" + "a" * 64 * KIB)),
        (413, request("/echo", "POST", body + b"!")),
        (413, CHUNKED + chunks(b"!", body)[:100]),
    ]:
        client = connect(server, scheme)
        client.send(sent)
        client.expect_refusal(status)
    assert server.counter("messages_too_big") == 5


def test_a_request_that_stops_short_is_told_so(start):
    server = start(modules=["web"], listen=["http", {"url": "http+unix", "head_timeout": "50ms"}])
    slow, cut = connect(server, "http+unix"), connect(server)
    slow.send(POST)
    slow.expect_refusal(408)
    cut.send(request("/echo", "POST", b"body")[:-1])
    cut.half_close()
    cut.expect_refusal(400)
    assert server.counter("http_timeouts") == 1


def test_the_access_log_has_one_line_for_each_response_and_quotes_safely(start):
    server = start(modules=["web"], listen=["http+unix", {"url": "http", "access_log": True}])
    connect(server, "http+unix").ok("/echo?unlogged")
    client = connect(server)
    client.ok('/word/é?"', User_Agent='a" "b\\')
    client.ok("/download/70000", Referer="/from")
    client.send(b"\1")
    client.expect_refusal(400)
    lines = re.sub(r" \d+ms ", " ", server.log)
    assert re.findall(r": access (.*)", lines) == [
        r'127.0.0.1 "GET /word/\xc3\xa9?\x22 HTTP/1.1" 200 2 "-" "a\x22 \x22b\x5c"',
        '127.0.0.1 "GET /download/70000 HTTP/1.1" 200 70000 "/from" "-"',
        '127.0.0.1 "- - HTTP/1.1" 400 30 "-" "-"']


def test_large_responses_keep_their_place_among_pipelined_ones(start):
    client = connect(start(modules=["demo"], listen=["http"]))
    sizes = [1, 16 * KIB, 2000, 16 * KIB - 1, 100 * KIB, 0, 20 * KIB, 20 * KIB]
    client.send(b"".join(request("/", "POST", pattern(size)) for size in sizes))
    for size in sizes:
        assert client.response().body == pattern(size)
