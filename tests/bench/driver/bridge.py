"""Two ferry servers, joined by redis-bridge. Redis shares the load's CPU."""
import time
from dataclasses import replace

from .load import Load
from .process import START_SECONDS, Process
from .rig import Rig, output
from .script import Workload
from .servers import serve
from .trials import Samples, cost


def await_redis(rig: Rig, server: Process) -> None:
    """A bridge carries only what is published after it has found the stream."""
    url = f"rpc://127.0.0.1:{server.address}"
    while "true" not in output(rig.build / "ferry", "call", url, "redis_bridge_status"):
        if time.monotonic() > server.started + START_SECONDS:
            raise server.failure("the bridge did not reach Redis")
        time.sleep(0.01)


def across(rig: Rig, name: str, workload: Workload) -> Samples:
    with (serve(replace(rig, server_cpu=rig.load_cpu), "Redis", workload) as redis,
          serve(rig, name, workload, upstream=redis) as near,
          serve(rig, name, workload, upstream=redis) as far):
        for server in near, far:
            await_redis(rig, server)
        with Load(rig, near, workload, others=far) as load:
            load.warm()
            while True:
                yield cost(load, workload, rig.seconds)
