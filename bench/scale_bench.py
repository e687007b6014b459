"""Measures how baton's locks scale. docs/benchmarks.md has the method."""
import argparse
import concurrent.futures
import contextlib
import functools
import json
import pathlib
import resource
import select
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from parts import Figures, cycles, failover_ms
from processes import BenchError, Server, free_port, running, wait_for
from results import lay_out, show
from systems import BATON, Baton, Redis, Settings, System, ZooKeeper

Cases = dict[str, Callable[[], Figures]]  # One row of a table each.

MUTEXES = ["central", "ricart-agrawala", "token-ring", "voting"]
SECONDS = 1


class DistantBaton(Baton):
    """Its nodes reach each other through a relay that delays each direction by 1 ms."""

    def configure(self) -> None:
        super().configure()
        relayed = {server: free_port() for server in self.servers}
        self.link = [sys.executable, str(pathlib.Path(__file__).with_name("slow_link.py")),
                     "0.001", *(f"{port}:{server.port}" for server, port in relayed.items())]
        for server in self.servers:
            server.command = [word for word in server.command if not word.startswith("--node=")]
            server.command += [f"--node={s.name}=127.0.0.1:{port}" for s, port in relayed.items()]
            server.command += ["--listen", server.address]


class Rig:
    """Starts systems, and ends them all when its table is done."""

    def __init__(self, cleanup: contextlib.ExitStack, warm_up_s: float) -> None:
        self.cleanup = cleanup
        self.warm_up_s = warm_up_s
        self.directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="baton-bench-"))

    def start(self, kind: type[System] = Baton, *options: str, size: int = 0) -> System:
        system = kind(Settings(pathlib.Path(self.directory), list(options), self.warm_up_s))
        system.size = size or system.size
        self.cleanup.callback(system.stop)
        system.start()
        if isinstance(system, DistantBaton):
            self.cleanup.enter_context(running(system.link))
        system.leader()
        return system


def rate(system: System, **plan: int) -> float:
    return cycles(system, SECONDS, None, **plan)["grants_per_s"]


def headline(system: System, servers: list[Server] | None = None) -> Figures:
    measure = functools.partial(cycles, system, SECONDS, servers)
    return {"1 client, p50 (µs)": measure(clients=1)["p50"],
            "64 clients, cycles/s": measure(clients=64)["grants_per_s"],
            "16 on one name, hand-offs/s": measure(clients=16, one_name=True)["handoffs_per_s"]}


def largest_mb(system: System) -> float:
    return max(server.resident_bytes() for server in system.servers) / 1e6


def algorithms(rig: Rig) -> Cases:
    cases: Cases = {}
    for mutex in MUTEXES:
        system = rig.start(Baton, "--mutex", mutex)
        cases[f"`{mutex}`, clients on the coordinator"] = functools.partial(headline, system)
        cases[f"`{mutex}`, on all nodes"] = functools.partial(headline, system, system.servers)
    return {**cases, "ZooKeeper": functools.partial(headline, rig.start(ZooKeeper))}


def nodes(rig: Rig) -> Cases:
    systems = {size: rig.start(size=size) for size in (1, 3, 5, 9)}
    follower = next(s for s in systems[3].servers if s is not systems[3].leader())
    return {**{f"{size}": functools.partial(headline, system) for size, system in systems.items()},
            "3, clients on a member": functools.partial(headline, systems[3], [follower]),
            "3, 1 ms apart each way": functools.partial(headline, rig.start(DistantBaton))}


def connections(rig: Rig) -> Cases:
    def measure(system: System, count: int) -> Figures:
        return {"cycles/s": rate(system, clients=count),
                "hand-offs/s, all on one name": rate(system, clients=count, one_name=True),
                "largest node (MB)": largest_mb(system)}

    return {f"{count:,}": functools.partial(measure, rig.start(), count)
            for count in (10, 100, 1000, 5000, 10000)}


def requests(rig: Rig) -> Cases:
    def measure(system: System, **plan: int) -> Figures:
        return {"64 clients, cycles/s": rate(system, clients=64, **plan),
                "4 clients × 64 in flight, cycles/s": rate(system, clients=4, pipeline=64, **plan)}

    baton = rig.start()
    return {"baton": functools.partial(measure, baton),
            "baton, with `OWNER`": functools.partial(measure, baton, owners=True),
            "baton, names of 1,024 bytes": functools.partial(measure, baton, name_size=1024),
            "baton, one node": functools.partial(measure, rig.start(size=1)),
            "one Redis": functools.partial(measure, rig.start(Redis))}


def pace(rig: Rig) -> Cases:
    def measure(percent: int) -> Figures:
        report = cycles(system, 3 * SECONDS, clients=64, rate=round(most * percent / 100))
        return {"cycles/s": report["grants_per_s"], "p50 (µs)": report["p50"],
                "p99 (µs)": report["p99"], "p99.9 (µs)": report["p999"]}

    system = rig.start()
    most = rate(system, clients=64)
    return {f"{percent}%": functools.partial(measure, percent) for percent in (10, 50)}


def fill(system: System, count: int) -> float:
    """Starts afresh with that many locks held. Returns how many were taken per second."""
    system.start()
    return system.load(clients=4, pipeline=256, fill=count, ttl_ms=60_000)["grants_per_s"]


def listing(system: System) -> Figures:
    """One client cycles, and times itself, for as long as `baton locks` takes."""
    command = [BATON, "locks", "--servers", system.leader().address]
    slowest_us = 0.0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        def run() -> float:
            start = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

        lister = pool.submit(run)
        while not lister.done():
            slowest_us = max(slowest_us, system.load(duration_ms=500)["max"])
    return {"`baton locks` (s)": lister.result(), "slowest cycle meanwhile (ms)": slowest_us / 1e3}


def held(rig: Rig) -> Cases:
    def measure(count: int) -> Figures:
        figures = {"taken/s": fill(system, count), "largest node (MB)": largest_mb(system),
                   "cycles/s beside them": rate(system, clients=64), **listing(system),
                   "killed → next grant (ms)": failover_ms(system, signal.SIGKILL)}
        fill(system, count)
        return {**figures, "hung → next grant (ms)": failover_ms(system, signal.SIGSTOP)}

    system = rig.start()
    return {f"{count:,}": functools.partial(measure, count) for count in (1000, 100_000, 1_000_000)}


def deadlock_ms(system: System, owners: int) -> Figures:
    """Owner i holds lock i and waits for the next. The last of them closes the cycle."""
    fill(system, 100_000)
    leader = system.leader()
    status = [BATON, "status", "--json", "--servers", leader.address]
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(socket.create_connection(("127.0.0.1", leader.port), 10))
                 for _ in range(owners)]
        for i, wire in enumerate(wires):
            wire.sendall(f"LOCK fork-{i} TTL 60000 OWNER diner-{i}\r\n".encode())
            wire.recv(100)
        for i, wire in enumerate(wires[:-1]):
            wire.sendall(f"LOCK fork-{i + 1} WAIT FOREVER OWNER diner-{i}\r\n".encode())
        wait_for(lambda: int(json.loads(subprocess.check_output(status))["waiters"]) == owners - 1,
                 "the owners to queue")
        start = time.perf_counter()
        wires[-1].sendall(f"LOCK fork-0 WAIT FOREVER OWNER diner-{owners - 1}\r\n".encode())
        reply = wires[-1].recv(100)
        took_s = time.perf_counter() - start
        others = select.poll()
        for wire in wires[:-1]:
            others.register(wire, select.POLLIN)
        if not reply.startswith(b"-DEADLOCK") or others.poll(50):
            raise BenchError(f"not just the youngest request was refused; it got {reply!r}")
    return {"cycle closed → `DEADLOCK` (ms)": took_s * 1000}


def deadlocks(rig: Rig) -> Cases:
    system = rig.start()
    return {f"{owners:,}": functools.partial(deadlock_ms, system, owners)
            for owners in (2, 1000, 10000)}


TABLES = {
    "algorithms": ("Algorithm", algorithms),
    "nodes": ("Nodes", nodes),
    "connections": ("Connections", connections),
    "requests": ("Requests to", requests),
    "pace": ("Share of full load", pace),
    "held": ("Locks held", held),
    "deadlocks": ("Owners in the cycle", deadlocks),
}


def tabulate(title: str, cases: Cases, rounds: int) -> str:
    samples: dict[str, list[Figures]] = {label: [] for label in cases}
    for number in range(rounds):
        for label in list(cases)[::-1 if number % 2 else 1]:
            samples[label].append(cases[label]())
            figures = ", ".join(map(show, samples[label][-1].values()))
            print(f"{title} {label}, round {number + 1}: {figures}", file=sys.stderr)
    columns = list(next(iter(samples.values()))[0])
    return lay_out([[title, *columns], *(
        [label, *(show(statistics.median(f[column] for f in taken)) for column in columns)]
        for label, taken in samples.items())])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench scale", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N",
                        help="of which the median is shown (default: 3)")
    parser.add_argument("--warm-up", type=float, default=36, metavar="SECONDS",
                        help="of load for ZooKeeper's JVM before it is measured (default: 36)")
    arguments = parser.parse_args()
    for name in set(arguments.tables) - set(TABLES):
        parser.error(f"{name!r} is not one of {', '.join(TABLES)}")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        for name in arguments.tables or TABLES:
            title, make_cases = TABLES[name]
            with contextlib.ExitStack() as cleanup:
                cases = make_cases(Rig(cleanup, arguments.warm_up))
                print(tabulate(title, cases, arguments.rounds), end="\n\n", flush=True)
    except BenchError as error:
        print(f"The benchmark did not finish: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
