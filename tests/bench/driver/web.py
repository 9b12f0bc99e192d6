"""The requests of HTTP and WebSocket, and the replies that they must get."""
import struct
from dataclasses import replace
from urllib.parse import urlencode

from .payloads import SMALL, letters, noise, piece, shuffled
from .script import BULK, Exchange, Workload, joined

BROWSER = (
    "Connection: keep-alive",
    'sec-ch-ua: "Chromium";v="130", "Not?A_Brand";v="99"',
    "sec-ch-ua-mobile: ?0",
    'sec-ch-ua-platform: "Linux"',
    "Upgrade-Insecure-Requests: 1",
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/130.0.0.0 Safari/537.36",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    "Sec-Fetch-Site: same-origin",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-User: ?1",
    "Sec-Fetch-Dest: document",
    "Referer: https://localhost/account/orders?page=2",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-GB",
    f"Cookie: theme=dark; consent={'c' * 120}; visitor={'v' * 60}; session=0123456789abcdef",
)
STREAM_PIECES = 256
TEXT, BINARY = 0x81, 0x82


def message(first: str, *headers: str, body: bytes = b"") -> bytes:
    return "\r\n".join([first, *headers, "", ""]).encode() + body


def get(target: str, headers: tuple[str, ...] = ("Accept: */*",)) -> bytes:
    return message(f"GET {target} HTTP/1.1", "Host: localhost", *headers)


def post(target: str, body: bytes, *headers: str) -> bytes:
    return message(f"POST {target} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}",
                   *headers, body=body)


def ok(body: bytes, *headers: str, kind: str = "text/plain") -> bytes:
    size = "Transfer-Encoding: chunked" if not body else f"Content-Length: {len(body)}"
    return message("HTTP/1.1 200 OK", f"Content-Type: {kind}", size, *headers,
                   "Date: Thu, 01 Jan 1970 00:00:00 GMT", body=body)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


HELLO = ok(b"Hello, World!")


def repeated(request: bytes, reply: bytes, connections: int, depth: int = 1) -> Workload:
    return Workload("http", Exchange(request, reply), Exchange(request, reply, times=depth), depth,
                    connections, bulk=len(request) >= BULK)


def plaintext(connections: int, depth: int = 1, path: str = "/plaintext") -> Workload:
    return repeated(get(path), HELLO, connections, depth)


def browser(connections: int, depth: int = 1) -> Workload:
    return repeated(get("/plaintext", BROWSER), HELLO, connections, depth)


def guarded(connections: int) -> Workload:
    return repeated(get("/account/search?page=2&q=red%20shoes&sort=price", BROWSER),
                    ok(b"red shoes", "Content-Language: en-GB"), connections)


def routes(count: int, connections: int) -> Workload:
    each = [Exchange(get(f"/api/resource{n:04}/{n * 7:05}/items/a{n % 10}"),
                     ok(f"{n:04}{n * 7:05}a{n % 10}".encode())) for n in shuffled(count)]
    return Workload("http", each[0], joined(each), count, connections, names=count)


def body_echo(size: int, connections: int) -> Workload:
    body = noise(0, size)
    return repeated(post("/", body), ok(body, kind="application/octet-stream"), connections)


def form(connections: int, depth: int) -> Workload:
    fields = {"token": letters(0, 32).decode(), "name": "Zoë Byron", "email": "zoe@example.com",
              "subject": "Sunday's timetable", "comment": "Is the 09:40 ferry running? " * 8}
    request = post("/form", urlencode(fields).encode(),
                   "Content-Type: application/x-www-form-urlencoded")
    return repeated(request, ok((fields["name"] + fields["comment"]).encode()), connections, depth)


def proxied(connections: int) -> Workload:
    """Each connection begins with a header of version 2, and is told the address that it named."""
    header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack(
        ">H4B4BHH", 12, 192, 0, 2, 7, 192, 0, 2, 1, 50_000, 80)
    workload = repeated(header + get("/peer"), ok(b"192.0.2.7"), connections)
    return replace(workload, pattern="churn", proxied=True)


def upload(size: int, connections: int) -> Workload:
    return repeated(post("/upload", noise(0, size)), ok(b"%d" % size), connections)


def chunked_upload(chunks: int, connections: int) -> Workload:
    body = b"".join(chunk(noise(n, 1000)) for n in range(chunks))
    request = message("POST /upload HTTP/1.1", "Host: localhost", "Transfer-Encoding: chunked",
                      body=body + chunk(b""))
    return repeated(request, ok(b"%d" % (chunks * 1000)), connections)


def stream(connections: int) -> Workload:
    reply = ok(b"") + b"".join(chunk(piece(n)) for n in range(STREAM_PIECES)) + chunk(b"")
    return repeated(get("/stream"), reply, connections)


def events(subscribers: int, burst: int) -> Workload:
    """The first connection posts the events, and its responses count as deliveries."""
    batch = joined(Exchange(post("/announce", letters(n)), chunk(b"data: %s\n\n" % letters(n)))
                   for n in range(burst))
    publisher = replace(plaintext(1), batch=Exchange(batch.request, HELLO * burst))
    return Workload("http", Exchange(get("/events/news"), ok(b"", kind="text/event-stream")),
                    batch, burst, subscribers, "broadcast", publisher=publisher)


def upgrade(path: str) -> Exchange:
    """The key and its answer are the example of RFC 6455."""
    return Exchange(get(path, ("Upgrade: websocket", "Connection: Upgrade",
                               "Sec-WebSocket-Version: 13",
                               "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==")),
                    message("HTTP/1.1 101 Switching Protocols", "Upgrade: websocket",
                            "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="))


def websocket_message(first_byte: int, data: bytes, key: bytes) -> Exchange:
    size = len(data)
    code, length = ((size, b"") if size < 126 else (126, struct.pack(">H", size)) if size < 2**16
                    else (127, struct.pack(">Q", size)))
    keys = (key * (size // 4 + 1))[:size]
    masked = (int.from_bytes(data, "big") ^ int.from_bytes(keys, "big")).to_bytes(size, "big")
    return Exchange(bytes([first_byte, 0x80 | code]) + length + key + masked,
                    bytes([first_byte, code]) + length + data)


def websocket_messages(size: int, count: int) -> Exchange:
    return joined(websocket_message(BINARY, noise(n, size), noise(count + n, 4))
                  for n in range(count))


def websocket_echo(size: int, connections: int, depth: int = 1) -> Workload:
    return Workload("http", upgrade("/ws/echo"), websocket_messages(size, depth), depth,
                    connections, bulk=size >= BULK)


def websocket_text(connections: int, depth: int) -> Workload:
    """The query has Netty check UTF-8, which the others always do."""
    line = '{"from":"Zoë","to":"渡辺","says":"%s"},'.encode()
    texts = [b"".join(line % letters(60 * n + m, 30) for m in range(60)) for n in range(depth)]
    batch = joined(websocket_message(TEXT, text, noise(n, 4)) for n, text in enumerate(texts))
    return Workload("http", upgrade("/ws/echo?text"), batch, depth, connections)


def websocket_fanout(subscribers: int, burst: int) -> Workload:
    batch = websocket_messages(SMALL, burst)
    return Workload("http", upgrade("/ws/topic/news"), batch, burst, subscribers, "broadcast")
