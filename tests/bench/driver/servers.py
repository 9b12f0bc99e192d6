"""How ferry and each peer are started for a workload."""
import json
import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Callable, Iterator, Sequence

from .process import Address, Process, free_port
from .rig import PEERS, Missing, Rig, output, program
from .script import Workload

JVM_OPTIONS = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads",
               "--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow",
               "-Dio.netty.noUnsafe=false", "-Dio.netty.leakDetection.level=disabled",
               "-Dio.netty.buffer.checkAccessible=false", "-Dio.netty.buffer.checkBounds=false"]
# With smaller chunks than these 256 MiB, the pool keeps freeing them under 8 MiB messages.
JVM_BULK_OPTIONS = ["-Dbulk=true", "-Dio.netty.allocator.maxOrder=14",
                    "-Dio.netty.allocator.pageSize=16384"]


@dataclass(frozen=True)
class Site:
    """What one server is given."""
    rig: Rig
    workload: Workload
    folder: Path
    address: Address
    behind: Process | None  # the upstream, or Redis
    task_workers: int

    @property
    def upstream(self) -> Address:
        return self.behind.address if self.behind else 0

    @property
    def authority(self) -> str:
        """The certificate that the upstream shows, if it has TLS."""
        if not self.behind or not self.workload.tls_out:
            return ""
        return f"{self.behind.folder}/certificate.pem"

    def filled(self, template: str, **more: object) -> Path:
        text = Template((PEERS / template).read_text())
        path = self.folder / template
        path.write_text(text.substitute(port=self.address, upstream=self.upstream,
                                        scratch=self.folder, **more))
        return path

    def certificate(self) -> list[Path]:
        """The certificate and its key, if the workload has TLS."""
        if not self.workload.tls:
            return []
        certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        output(program("openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-pkeyopt",
               "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-out", certificate,
               "-keyout", key, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1")
        return [certificate, key]


def ferry_modules(site: Site) -> Sequence[object]:
    service, build = site.workload.service, site.rig.build
    demo = f"{build}/modules/demo.so"
    upstream = f"{'+tls' * site.workload.tls_out}://127.0.0.1:{site.upstream}"
    bench = {"path": f"{build}/bench/bench.so",
             "settings": {"names": site.workload.names, "upstream": f"rpc{upstream}"}}
    modules: dict[str, Sequence[object]] = {
        "kv": [f"{build}/modules/kv.so"],
        "proxy": [{"path": f"{build}/modules/proxy.so",
                   "settings": {"upstream": f"tcp{upstream}"}}],
        "bridge": [demo, {"path": f"{build}/modules/redis-bridge.so",
                          "settings": {"url": f"redis{upstream}", "topics": ["news"]}}],
    }
    return modules.get(service, [demo, bench])


def ferry(site: Site) -> list[object]:
    workload = site.workload
    scheme = ("rpc" if workload.service == "bridge" else workload.service) + "+tls" * workload.tls
    place = "+unix://" if workload.unix else "://127.0.0.1:"
    config = {"modules": ferry_modules(site), "control": "control",
              "listen": [f"{scheme}{place}{site.address}"], "proxy_protocol": workload.proxied,
              "access_log": workload.logs, "workers": workload.workers,
              "task_workers": site.task_workers, "tls_workers": 1}
    if workload.tls:
        config["certificate"], config["key"] = map(str, site.certificate())
    if workload.tls_out:
        config["outbound_ca"] = site.authority
    if workload.admin:
        config["admin"] = "http+unix://admin"
    (site.folder / "ferry.yaml").write_text(json.dumps(config))
    return [site.rig.build / "ferry", "run", "--config", "ferry.yaml"]


def ferry_command(rig: Rig, server: Process, *words: str) -> str:
    """Starts it from the server's CPU, so that not even the fork holds up the load."""
    os.sched_setaffinity(0, {rig.server_cpu})
    try:
        return output(rig.build / "ferry", *words, "--control", server.folder / "control")
    finally:
        os.sched_setaffinity(0, {rig.load_cpu})


def ferry_status(rig: Rig, server: Process) -> Any:
    return json.loads(ferry_command(rig, server, "status", "--json"))


@cache
def netty_command(rig: Rig) -> list[object]:
    """Compiles the peer, once."""
    if not {"JAVA_HOME", "NETTY_JARS"} <= os.environ.keys():
        raise Missing("JAVA_HOME and NETTY_JARS are not both set")
    java, jars = Path(os.environ["JAVA_HOME"]) / "bin", os.environ["NETTY_JARS"] + "/*"
    classes = rig.build / "bench/netty"
    output(java / "javac", "-cp", jars, "-d", classes, *(PEERS / "netty").glob("*.java"))
    return [java / "java", *JVM_OPTIONS, "-cp", f"{classes}:{jars}"]


def netty(site: Site) -> list[object]:
    workload = site.workload
    properties = {"loops": workload.workers, "names": workload.names, "gather": workload.gathers,
                  "resume": workload.resumes, "proxied": workload.proxied, "logs": workload.logs,
                  "upstream": site.upstream, "authority": site.authority}
    return [*netty_command(site.rig), *(JVM_BULK_OPTIONS if workload.bulk else []),
            *(f"-D{name}={value}" for name, value in properties.items()),
            "Peer", workload.service, site.address, *site.certificate()]


def nginx(site: Site) -> list[object]:
    workload, tls = site.workload, site.certificate()
    listen = f"unix:{site.address}" if workload.unix else f"127.0.0.1:{site.address} reuseport"
    config = site.filled(
        "nginx.conf", workers=workload.workers,
        listen=listen + " ssl" * workload.tls + " proxy_protocol" * workload.proxied,
        access_log=f"{site.folder}/log combined buffer=64k flush=100ms" if workload.logs else "off",
        certificate="ssl_certificate {}; ssl_certificate_key {};".format(*tls) if tls else "")
    return [program("nginx"), "-e", "stderr", "-c", config]


def floor(site: Site) -> list[object]:
    script = site.workload.write(site.folder)
    return [site.rig.build / "bench/floor", site.address, script, site.workload.pattern,
            site.workload.workers, int(site.workload.resumes), *site.certificate()]


def h2o(site: Site) -> list[object]:
    """It has no directive for a fixed reply, and serves a file faster than it runs a handler."""
    page = site.folder / "plaintext.txt"
    page.write_text("Hello, World!")
    for path in site.folder, page:
        path.chmod(0o755)  # started by root, it becomes nobody
    return [program("h2o"), "-c", site.filled("h2o.conf")]


def haproxy(site: Site) -> list[object]:
    ssl = f"ssl ca-file {site.authority} verifyhost localhost" if site.authority else ""
    return [program("haproxy"), "-db", "-f", site.filled("haproxy.conf", ssl=ssl)]


COMMANDS: dict[str, Callable[[Site], list[object]]] = {
    "ferry": ferry,
    "floor": floor,
    "Netty": netty,
    "nginx": nginx,
    "h2o": h2o,
    "HAProxy": haproxy,
    "Bun": lambda site: [program("bun"), PEERS / "bun.js", site.address, site.workload.names,
                         *site.certificate()],
    "Redis": lambda site: [program("redis-server"), "--bind", "127.0.0.1", "--port", site.address,
                           "--save", "", "--appendonly", "no"],
}


@contextmanager
def serve(rig: Rig, name: str, workload: Workload,
          task_workers: int = 1, upstream: Process | None = None) -> Iterator[Process]:
    """Runs a server on the server's CPU. What it needs behind it runs on the load's CPU."""
    with ExitStack() as stack:
        aside = replace(rig, server_cpu=rig.load_cpu)
        last = replace(workload, calls_out=False, tls=workload.tls_out, tls_out=False)
        if workload.service == "proxy":
            upstream = stack.enter_context(serve(aside, "floor", replace(last, service="frames")))
        elif workload.calls_out:
            upstream = stack.enter_context(serve(aside, "ferry", last))
        folder = rig.folder()
        address: Address = folder / "socket" if workload.unix else free_port()
        site = Site(rig, workload, folder, address, upstream, task_workers)
        both = workload.two_cpus or workload.spread
        cpus = {rig.server_cpu, rig.load_cpu} if both else {rig.server_cpu}
        yield stack.enter_context(Process(COMMANDS[name](site), cpus, address, folder))


def ferry_workers(rig: Rig, server: Process, role: str) -> list[int]:
    return [each["pid"] for each in ferry_status(rig, server)["workers"] if each["role"] == role]


def split_cpus(rig: Rig, name: str, server: Process, workload: Workload) -> None:
    """Pins the second loop, or else what runs tasks, to the load's CPU, and the rest apart."""
    if name == "ferry":
        everyone = server.pids()
        apart = ferry_workers(rig, server, "io" if workload.spread else "task")[-1:]
    elif name == "Netty":
        everyone = server.threads("")
        apart = server.threads("^io-" if workload.spread else "business")[-1:]
    else:
        everyone = server.pids()
        apart = everyone[-1:]
    if not apart:
        raise server.failure("nothing is there to take the second CPU")
    for thread in everyone:
        os.sched_setaffinity(thread, {rig.load_cpu if thread in apart else rig.server_cpu})
