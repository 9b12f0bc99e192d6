"""The table of cases and their targets."""
from dataclasses import replace

from . import bridge, trials
from . import workloads as w
from .case import Case, Limit, Versus
from .trials import Measure

ADD_SHARING = replace(w.add(16), two_cpus=True)
FLOOR = Versus("floor")
SCALING: list[Versus | Limit] = [Versus("10,000", 1), Versus("10,000", 1, Measure.BYTES)]

CASES = [
    Case("frames", "64-byte frames, 256 connections", w.frames(64, 256),
         [Versus("floor", 1 / 1.05), Versus("Netty", 1)]),
    Case("rpc", "RPC `add`, 64 connections, 100 deep", w.add(64, 100),
         [Versus("Netty", 1.2), FLOOR]),
    Case("churn", "Connect, one `add`, close; 64 at a time", w.churn(w.add(64)),
         [Versus("Netty", 1.1), FLOOR]),

    Case("offload", "RPC `work(0)`, 64 connections, 32 deep", w.work(64, 32),
         [Versus("Netty", 2), FLOOR]),
    Case("tasks", "Submit, run, listener; 1,024 in flight, two CPUs", w.relay(200_000, 1024),
         [Versus("Netty", 2, Measure.TIME)]),
    Case("task", "Submit, run, listener; one at a time, two CPUs", w.relay(2000, 1),
         [Versus("Netty", 2, Measure.TIME)]),
    Case("busy-tasks", "`add` while the task worker sleeps in a task", w.add(16),
         [Versus("idle", 1 / 1.5, Measure.P99)], trials.short_calls_beside_tasks,
         {"idle": (trials.short_calls, w.add(16))}),

    Case("reload", "A reload that moves 15,000 connections", w.add(15_000),
         [Limit(Measure.RELOAD, 1000), Limit(Measure.LONGEST, 50)], trials.reload),
    Case("reloads", "100 reloads under `add`, 64 connections", w.add(64),
         [Limit(Measure.MEMORY_GROWTH, 2), Limit(Measure.DESCRIPTOR_GROWTH, 0),
          Limit(Measure.PROCESS_GROWTH, 0)], trials.hundred_reloads, most_rounds=1),

    Case("fanout", "Bursts of 16 64-byte messages to 1,000 subscribers", w.fanout(1000, 16),
         [Versus("Netty", 2), FLOOR]),
    Case("fanout-long", "The same in bursts of 100", w.fanout(1000, 100),
         [Versus("Netty", 2), FLOOR]),
    Case("handle", "64-byte writes from a task worker to a connection", w.flood(10_000),
         [Versus("Netty", 2)]),
    Case("flooded", "`add` while a task worker floods another connection", ADD_SHARING,
         [Versus("idle", 1 / 2, Measure.P99)], trials.short_calls_beside_flood,
         {"idle": (trials.short_calls, ADD_SHARING)}),
    Case("kv-get", "`kv` GET, 64 connections, 16 deep", w.kv("GET", 64, 16),
         [Versus("Redis", 2), FLOOR]),
    Case("kv-set", "`kv` SET, 64 connections, 16 deep", w.kv("SET", 64, 16),
         [Versus("Redis", 2), FLOOR]),
    Case("topics", "100,000 topics, each made and published to", w.topics(100_000), SCALING,
         trials.first_batch, {"10,000": (trials.first_batch, w.topics(10_000))}),
    Case("actors", "100,000 actors, each made and asked", w.actors(100_000), SCALING,
         trials.first_batch, {"10,000": (trials.first_batch, w.actors(10_000))}),

    Case("http", "`GET /plaintext`, 256 connections", w.plaintext(256),
         [Versus("Netty", 1.3), Versus("nginx", 1), Versus("h2o", 1), FLOOR]),
    Case("http-deep", "`GET /plaintext`, 256 connections, 16 deep", w.plaintext(256, 16),
         [Versus("Netty", 2), FLOOR]),
    Case("ws", "WebSocket echo, 64 B, 64 connections, 16 deep", w.websocket_echo(64, 64, 16),
         [Versus("Netty", 2), Versus("Bun", 1), FLOOR]),
    Case("ws-large", "WebSocket echo, 64 KiB, 16 connections", w.websocket_echo(65536, 16, 1),
         [Versus("Netty", 2), Versus("Bun", 1), FLOOR]),
    Case("ws-fanout", "WebSocket bursts of 16 to 1,000 subscribers", w.websocket_fanout(1000, 16),
         [Versus("Netty", 2), Versus("Bun", 1), FLOOR]),
    Case("https", "HTTPS keep-alive, 256 connections", w.plaintext(256, service="https"),
         [Versus("Netty", 1)]),
    Case("handshake", "TLS handshake, one request, close", w.churn(w.plaintext(16, 1, "https")),
         [Versus("Netty", 1)]),
    Case("http-idle", "10,000 idle keep-alive connections", w.plaintext(10_000),
         [Limit(Measure.BYTES, 512), Versus("h2o", None, Measure.BYTES)],
         trials.idle_connections, most_rounds=1),

    Case("proxy", "`proxy`, 64-byte requests, 64 connections", w.frames(64, 64, "proxy"),
         [Versus("HAProxy", 1)]),
    Case("proxy-bulk", "`proxy`, 1 MiB each way, 4 connections", w.frames(2**20, 4, "proxy"),
         [Versus("HAProxy"), Versus("HAProxy", None, Measure.TIME)]),
    Case("bridge", "`redis-bridge`, 64-byte messages in bursts of 10,000", w.bridged(10_000),
         [Limit(Measure.TIME), Limit(Measure.CPU)], bridge.across),

    Case("rest", "Start and rest, two I/O and two task workers", w.add(1),
         [Limit(Measure.MEMORY, 10), Limit(Measure.READY, 25), Limit(Measure.IDLE, 0.1),
          Versus("Netty", None, Measure.MEMORY), Versus("Netty", None, Measure.READY)],
         trials.at_rest, most_rounds=3),
    Case("latency", "`add` at half of Netty's capacity, 64 connections", w.add(64),
         [Versus("Netty", None, Measure.P50), Versus("Netty", None, Measure.P99),
          Versus("Netty", 2, Measure.P999)], trials.half_load),
    Case("latency-reload", "The same with a reload in each round", w.add(64),
         [Limit(Measure.P50), Limit(Measure.P99), Limit(Measure.P999)],
         trials.half_load_reloading),
]
