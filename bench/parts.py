"""The measurements. Each takes one round on one system, and returns a figure for each row."""
import concurrent.futures
import contextlib
import dataclasses
import math
import os
import select
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from processes import BenchError, Server, running
from systems import Baton, CertifiedBaton, KeyedBaton, MonitoredBaton, System
from watcher import PERIOD_S, Watcher

Figures = dict[str, float]
S = TypeVar("S", bound=System)

FILL_LOCKS = 1_000_000
COMMAND_RUNS = 20
PAGE_LOCKS = 100_000
PAGE_REFRESHES = 10


def cycles(system: System, seconds: float, servers: list[Server] | None = None,
           **plan: int) -> Figures:
    if not system.warm:
        system.warm_up()
        system.warm = True
    duration_ms = round(seconds * 1000)
    return system.load(servers, warm_up_ms=duration_ms // 5, duration_ms=duration_ms, **plan)


def latency(system: System, seconds: float) -> Figures:
    report = cycles(system, seconds, clients=1)
    return {"p50": report["p50"], "p99": report["p99"]}


def throughput(system: System, seconds: float) -> Figures:
    return {"throughput": cycles(system, seconds, clients=64)["grants_per_s"]}


def handoffs(system: System, seconds: float) -> Figures:
    return {"handoffs": cycles(system, seconds, clients=16, one_name=True)["handoffs_per_s"]}


def failover_ms(system: System, number: signal.Signals) -> float:
    victim = system.leader()
    survivors = [server for server in system.servers if server is not victim]
    report = system.load(survivors, clients=8, duration_ms=300, victim=victim.pid, signal=number)
    system.recover(victim)
    return report["failover_ms"]


def killed(system: System, _seconds: float) -> Figures:
    return {"killed": failover_ms(system, signal.SIGKILL)}


def hung(system: System, _seconds: float) -> Figures:
    return {"hung": failover_ms(system, signal.SIGSTOP)}


def speaks(process: subprocess.Popen[bytes], within_s: float) -> bool:
    assert process.stdout
    if not select.select([process.stdout], [], [], within_s)[0]:
        return False
    if not process.stdout.read(100):
        raise BenchError(f"{process.args!r} ended with status {process.wait()}")
    return True


def hand_over_ms(system: System, wrapper: list[str], kill_wrapper: bool) -> float:
    """From killing the first of two wrappers, or only its command, until the second's prints."""
    pid_file = system.settings.directory / "command.pid"
    script = 'echo $$ > "$0"; echo held; exec sleep 60'
    with running([*wrapper, "sh", "-c", script, str(pid_file)]) as first:
        if not speaks(first, 30):
            raise BenchError(f"{system.name}: a free lock was not granted")
        victim = first.pid if kill_wrapper else int(pid_file.read_text())
        with running([*wrapper, "echo", "next"]) as second:
            if speaks(second, 0.3):
                raise BenchError(f"{system.name}: two commands ran under one lock")
            start = time.perf_counter()
            os.kill(victim, signal.SIGKILL)
            if not speaks(second, 30):
                raise BenchError(f"{system.name}: the lock of a killed holder was not passed on")
            return (time.perf_counter() - start) * 1000


def holder(system: System, _seconds: float) -> Figures:
    lock = system.lock_command(f"holder-{time.monotonic_ns()}")
    return {"holder": hand_over_ms(system, lock, kill_wrapper=True)}


def standby(system: System, _seconds: float) -> Figures:
    elect = system.elect_command(f"standby-{time.monotonic_ns()}")
    return {"standby": hand_over_ms(system, elect, kill_wrapper=False)}


def command(system: System, _seconds: float) -> Figures:
    words = [*system.lock_command("x"), "true"]
    times_ms = []
    for _ in range(COMMAND_RUNS):
        start = time.perf_counter()
        status = os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0)[1]
        times_ms.append((time.perf_counter() - start) * 1000)
        if status != 0:
            raise BenchError(f"{' '.join(words)} failed")
    return {"command": statistics.median(times_ms)}


@contextlib.contextmanager
def started(system: S) -> Iterator[S]:
    try:
        system.start()
        yield system
    finally:
        system.stop()


def percent_kept(without: Callable[[], Figures], burdened: Callable[[], Figures]) -> float:
    """Of the throughput. In this order, a steady drift in the machine's speed cancels out."""
    rates = [measure()["throughput"] for measure in (without, burdened, burdened, without)]
    return 100 * (rates[1] + rates[2]) / (rates[0] + rates[3])


def tls(system: System, seconds: float) -> Figures:
    if not isinstance(system, Baton):
        return dict.fromkeys(["key_command", "certificate_command"],
                             command(system, seconds)["command"])
    with (started(Baton(system.settings)) as plain, started(KeyedBaton(system.settings)) as keyed,
          started(CertifiedBaton(system.settings)) as certified):
        return {"tls": percent_kept(lambda: throughput(plain, seconds / 2),
                                    lambda: throughput(keyed, seconds / 2)),
                "key_command": command(keyed, seconds)["command"],
                "certificate_command": command(certified, seconds)["command"]}


def page(system: System, seconds: float) -> Figures:
    with started(MonitoredBaton(system.settings)) as cluster:
        cluster.load(clients=4, pipeline=256, fill=PAGE_LOCKS, ttl_ms=60_000)
        leader = cluster.leader()
        watcher = Watcher(cluster.http_ports[leader], list(cluster.http_ports.values()))
        before_s = leader.cpu_s()
        for _ in range(PAGE_REFRESHES):
            watcher.refresh()
        share = (leader.cpu_s() - before_s) / PAGE_REFRESHES / PERIOD_S
        with concurrent.futures.ThreadPoolExecutor() as pool:
            count = math.ceil(7 * seconds)
            load = pool.submit(cluster.load, [leader], clients=64, duration_ms=700 * count + 500)
            time.sleep(0.3)
            lost = statistics.mean(watcher.share_lost() for _ in range(count))
            if load.done():
                load.result()
                raise BenchError("the load ended before it had been watched; is the machine busy?")
            load.result()
        return {"page": 100 * (1 - lost), "page_cpu": 100 * share}


def idle(system: System, _seconds: float) -> Figures:
    system.leader()
    time.sleep(0.5)
    return {"idle": max(server.resident_bytes() for server in system.servers) / 1e6}


def memory(system: System, _seconds: float) -> Figures:
    system.start()
    system.leader()
    before = [server.resident_bytes() for server in system.servers]
    system.load(clients=4, pipeline=256, fill=FILL_LOCKS, ttl_ms=60_000)
    growth = max(server.resident_bytes() - base for server, base in zip(system.servers, before))
    return {"memory": growth / FILL_LOCKS}


@dataclasses.dataclass
class Part:
    measure: Callable[[System, float], Figures]
    rounds: dict[str, int]  # For each system that takes part. Those that take 10 s get fewer.


UNDER_LOAD = dict.fromkeys(["baton", "floor", "zookeeper", "etcd", "redis-wait", "redis"], 5)

# In the order in which they run: idle needs unused servers, and the last three restart theirs.
PARTS = {
    "idle": Part(idle, {"baton": 1, "zookeeper": 1, "etcd": 1, "redis-wait": 1, "redis": 1}),
    "throughput": Part(throughput, UNDER_LOAD),
    "handoffs": Part(handoffs, UNDER_LOAD),
    "latency": Part(latency, UNDER_LOAD),
    "command": Part(command, {"baton": 5, "etcd": 5, "flock": 5}),
    "tls": Part(tls, {"baton": 7, "etcd": 7}),
    "page": Part(page, {"baton": 9}),
    "holder": Part(holder, {"baton": 5, "etcd": 1}),
    "standby": Part(standby, {"baton": 9, "etcd": 9}),
    "killed": Part(killed, {"baton": 5, "zookeeper": 3, "etcd": 3}),
    "hung": Part(hung, {"baton": 5, "zookeeper": 1, "etcd": 3}),
    "memory": Part(memory, {"baton": 1, "redis": 1}),
}
