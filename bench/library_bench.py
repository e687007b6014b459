"""Measures a lock-and-unlock cycle through libbaton beside the same on a bare socket."""
import argparse
import os
import pathlib
import statistics
import subprocess
import tempfile

from results import lay_out, show
from systems import BATON, Baton, Settings

TARGET_PERCENT = 10
CASES = [(3, 1, 0), (3, 8, 0), (3, 1, 10_000), (1, 1, 0)]  # Nodes, threads, other locks held.


def measure(nodes: int, threads: int, held: int, turns: int) -> list[list[float]]:
    """For each pair of turns, the microseconds of a cycle on the socket and through libbaton."""
    with tempfile.TemporaryDirectory(prefix="baton-bench-") as directory:
        cluster = Baton(Settings(pathlib.Path(directory), [], 0))
        cluster.size = nodes
        try:
            cluster.start()
            servers = ",".join(server.address for server in cluster.servers)
            output = subprocess.check_output(
                [str(pathlib.Path(BATON).with_name("bench_library")),
                 *map(str, (cluster.leader().port, threads, held, turns))],
                env={**os.environ, "BATON_SERVERS": servers}, text=True)
        finally:
            cluster.stop()
    return [[float(word) for word in line.split()] for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench library", description=__doc__)
    parser.add_argument("--turns", type=int, default=401,
                        help="of 50 cycles, for each side and thread (default: 401)")
    turns = parser.parse_args().turns
    if turns < 1:
        parser.error("--turns must be at least 1")
    table = [["nodes", "threads", "other locks held", "socket (µs)", "libbaton (µs)", "cost",
              f"within {TARGET_PERCENT}%"]]
    for case in CASES:
        pairs = measure(*case, turns)
        percent = 100 * statistics.median(library / wire - 1 for wire, library in pairs)
        table.append([*(f"{number:,}" for number in case),
                      *(show(statistics.median(column)) for column in zip(*pairs)),
                      f"{percent:+.1f}%", "met" if percent <= TARGET_PERCENT else "MISSED"])
    print(lay_out(table))


if __name__ == "__main__":
    main()
