"""Compares baton's time service with chronyd: its accuracy, and how fast it serves the time."""
import argparse
import contextlib
import os
import pathlib
import statistics
import subprocess
import tempfile
import time

import time_accuracy
from processes import Server, free_port, running

BATON = os.environ.get("BATON", str(pathlib.Path(__file__).resolve().parents[1] / "build/baton"))
BUILD = pathlib.Path(BATON).parent
SERVER_CORE, CLIENT_CORE = (["taskset", "-c", str(core)]
                            for core in (min(os.sched_getaffinity(0)),
                                         max(os.sched_getaffinity(0))))


def output_of(*command: object) -> str:
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def load(port: int, milliseconds: int) -> list[str]:
    return [*CLIENT_CORE, str(BUILD / "bench_time"), "ntp", str(port), str(milliseconds)]


def lock_ms(node: Server) -> float:
    """The median time that `baton lock` takes from start to end."""
    times = []
    for _ in range(50):
        start = time.perf_counter()
        output_of(BATON, "lock", "--servers", node.address, "x", "true")
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def speed(directory: pathlib.Path, rounds: int) -> None:
    node, chrony, ntp_port = Server(directory / "baton"), Server(directory / "chrony"), free_port()
    node.command = [*SERVER_CORE, BATON, "serve", "--data=data", f"--listen={node.address}",
                    f"--ntp-listen=127.0.0.1:{ntp_port}", "--local-stratum=1", "--time-page=page"]
    chrony.command = [*SERVER_CORE, *time_accuracy.chronyd(chrony.directory, chrony.port),
                      "local stratum 1"]
    with contextlib.ExitStack() as stack:
        for server in node, chrony:
            server.start()
            stack.callback(server.kill)
        output_of(BATON, "time", "wait", "--timeout=10s", "--servers", node.address)
        page_ns, clock_ns = map(float, output_of(BUILD / "bench_time", "page",
                                                 node.directory / "page").split())
        print(f"Reading the page: {page_ns} ns; clock_gettime: {clock_ns} ns; "
              f"ratio {page_ns / clock_ns:.2f}")

        rates = [[float(output_of(*load(port, 500))) for port in (ntp_port, chrony.port)]
                 for _ in range(rounds)]
        ours, theirs = (statistics.median(column) for column in zip(*rates))
        ratio = statistics.median(a / b for a, b in rates)
        print(f"NTP replies/s on one core: {ours:,.0f}; chronyd: {theirs:,.0f}; ratio {ratio:.2f}")

        quiet_ms = lock_ms(node)
        with running(load(ntp_port, 20_000)):
            print(f"baton lock: {quiet_ms:.1f} ms; during that flood: {lock_ms(node):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench time", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "speed"], help="default: both")
    parser.add_argument("--seeds", type=int, default=5, help="runs of each scenario (default: 5)")
    parser.add_argument("--only", default="", help="the scenarios with this in their names")
    parser.add_argument("--rounds", type=int, default=9, help="of each NTP server (default: 9)")
    options = parser.parse_args()
    if options.part != "speed":
        time_accuracy.report(BATON, str(BUILD / "libbench_time_world.so"), range(options.seeds),
                             options.only)
    if options.part != "accuracy":
        with tempfile.TemporaryDirectory() as directory:
            speed(pathlib.Path(directory), options.rounds)


if __name__ == "__main__":
    main()
