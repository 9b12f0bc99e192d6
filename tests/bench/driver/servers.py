"""How ferry and each peer are started for a workload."""
import json
import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Callable, Iterator

from .process import Process, free_port
from .rig import ROOT, Missing, Rig, output, pinned, program
from .script import Workload

PEERS = ROOT / "tests/bench/peers"
JVM_OPTIONS = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads",
               "--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow",
               "-Dio.netty.noUnsafe=false", "-Dio.netty.leakDetection.level=disabled",
               "-Dio.netty.buffer.checkAccessible=false", "-Dio.netty.buffer.checkBounds=false"]


@dataclass(frozen=True)
class Site:
    """What one server is given."""
    rig: Rig
    workload: Workload
    folder: Path
    port: int
    upstream: int  # the port behind a proxy, or Redis's
    workers: tuple[int, int]  # ferry's I/O and task workers

    def filled(self, template: str) -> Path:
        text = Template((PEERS / template).read_text())
        path = self.folder / template
        path.write_text(text.substitute(port=self.port, upstream=self.upstream,
                                        scratch=self.folder))
        return path

    def certificate(self) -> list[Path]:
        certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        output(program("openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-pkeyopt",
               "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-out", certificate,
               "-keyout", key)
        return [certificate, key]


def ferry(site: Site) -> list[object]:
    service, build = site.workload.service, site.rig.build
    demo = f"{build}/modules/demo.so"
    modules = {
        "rpc": [demo, f"{build}/bench/bench.so"],
        "kv": [f"{build}/modules/kv.so"],
        "proxy": [{"path": f"{build}/modules/proxy.so",
                   "settings": {"upstream": f"tcp://127.0.0.1:{site.upstream}"}}],
        "bridge": [demo, {"path": f"{build}/modules/redis-bridge.so",
                          "settings": {"url": f"redis://127.0.0.1:{site.upstream}",
                                       "topics": ["news"]}}],
    }
    scheme = "rpc" if service == "bridge" else service
    config = {"modules": modules.get(service, [demo]), "control": "control",
              "listen": [f"{scheme}://127.0.0.1:{site.port}"],
              "workers": site.workers[0], "task_workers": site.workers[1], "tls_workers": 1}
    if service == "https":
        config["certificate"], config["key"] = map(str, site.certificate())
    (site.folder / "ferry.yaml").write_text(json.dumps(config))
    return [build / "ferry", "run", "--config", "ferry.yaml"]


def ferry_command(rig: Rig, server: Process, *words: str) -> str:
    control = server.folder / "control"
    return output(*pinned({rig.server_cpu}, rig.build / "ferry", *words, "--control", control))


def ferry_status(rig: Rig, server: Process) -> Any:
    return json.loads(ferry_command(rig, server, "status", "--json"))


@cache
def netty_command(rig: Rig) -> list[object]:
    """Compiles the peer, once."""
    if not {"JAVA_HOME", "NETTY_JARS"} <= os.environ.keys():
        raise Missing("JAVA_HOME and NETTY_JARS are not both set")
    java, jars = Path(os.environ["JAVA_HOME"]) / "bin", os.environ["NETTY_JARS"] + "/*"
    classes = rig.folder()
    output(java / "javac", "-cp", jars, "-d", classes, *(PEERS / "netty").glob("*.java"))
    return [java / "java", *JVM_OPTIONS, "-cp", f"{classes}:{jars}", "Peer"]


def netty(site: Site) -> list[object]:
    tls = site.certificate() if site.workload.service == "https" else []
    return [*netty_command(site.rig), site.workload.service, site.port, *tls]


def floor(site: Site) -> list[object]:
    script = site.workload.write(site.folder)
    return [site.rig.build / "bench/floor", site.port, script, site.workload.pattern]


def h2o(site: Site) -> list[object]:
    """It has no directive for a fixed reply, and serves a file faster than it runs a handler."""
    page = site.folder / "plaintext.txt"
    page.write_text("Hello, World!")
    for path in site.folder, page:
        path.chmod(0o755)  # started by root, it becomes nobody
    return [program("h2o"), "-c", site.filled("h2o.conf")]


COMMANDS: dict[str, Callable[[Site], list[object]]] = {
    "ferry": ferry,
    "floor": floor,
    "Netty": netty,
    "nginx": lambda site: [program("nginx"), "-e", "stderr", "-c", site.filled("nginx.conf")],
    "h2o": h2o,
    "HAProxy": lambda site: [program("haproxy"), "-db", "-f", site.filled("haproxy.conf")],
    "Bun": lambda site: [program("bun"), PEERS / "bun.js", site.port],
    "Redis": lambda site: [program("redis-server"), "--bind", "127.0.0.1", "--port", site.port,
                           "--save", "", "--appendonly", "no"],
}


@contextmanager
def serve(rig: Rig, name: str, workload: Workload,
          workers: tuple[int, int] = (1, 1), upstream: int = 0) -> Iterator[Process]:
    """Runs a server on the server's CPU. A proxy's upstream is the floor, on the load's CPU."""
    with ExitStack() as stack:
        if workload.service == "proxy":
            behind = serve(replace(rig, server_cpu=rig.load_cpu), "floor",
                           replace(workload, service="frames"))
            upstream = stack.enter_context(behind).port
        site = Site(rig, workload, rig.folder(), free_port(), upstream, workers)
        cpus = {rig.server_cpu, rig.load_cpu} if workload.two_cpus else {rig.server_cpu}
        yield stack.enter_context(Process(COMMANDS[name](site), cpus, site.port, site.folder))


def split_cpus(rig: Rig, name: str, server: Process) -> None:
    """Pins the task workers, or the business thread, to one CPU and all else to the other."""
    if name == "ferry":
        workers = ferry_status(rig, server)["workers"]
        everyone, apart = server.pids(), [each["pid"] for each in workers if each["role"] == "task"]
    else:
        everyone, apart = server.threads(""), server.threads("business")
    if not apart:
        raise server.failure("nothing runs tasks")
    for thread in everyone:
        os.sched_setaffinity(thread, {rig.load_cpu if thread in apart else rig.server_cpu})
