"""Measures the simulator, and what tracing costs a live cluster. docs/simulator.md and
docs/tracing.md have the method."""
import argparse
import contextlib
import json
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from parts import throughput
from processes import running
from results import lay_out, show
from systems import BATON, BUILD, Baton, Settings

ROOT = BUILD.parent
UNHOOKED = ROOT / "build-unhooked"

Samples = dict[str, list[float]]


def rate(field: str, *args: str) -> float:
    began = time.perf_counter()
    report = json.loads(subprocess.check_output([BATON, "sim", *args, "--json"]))
    return float(report[field]) / (time.perf_counter() - began)


def simulator(rounds: int) -> Samples:
    search = ("seeds", "search", "--seeds", "200")
    cases = {
        "simulated s/s, 3 nodes, light load":
            ("simulated_seconds", "run", str(ROOT / "bench/light-load.txt")),
        "seeds/s, one core": (*search, "--jobs", "1"),
        "seeds/s, all cores": search,
    }
    return {title: [rate(*case) for _ in range(rounds)] for title, case in cases.items()}


def build_unhooked() -> None:
    """The same source, but with every test for a recorder made false, so it compiles to nothing."""
    source = UNHOOKED / "source"
    shutil.copytree(ROOT, source, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns(".*", "build", "build-*"))
    for path in source.glob("src/**/*.c"):
        text, hooks = re.subn(r"if \((?=\S*host(\.|->)tap\b)", "if (false && ", path.read_text())
        if hooks:
            path.write_text(text)
    subprocess.run(["cmake", "-S", source, "-B", UNHOOKED, "-G", "Ninja"], check=True,
                   stdout=sys.stderr)
    subprocess.run(["ninja", "-C", UNHOOKED, "baton"], check=True, stdout=sys.stderr)


class UnhookedBaton(Baton):
    def configure(self) -> None:
        super().configure()
        for server in self.servers:
            server.command[0] = str(UNHOOKED / "baton")


def cycles_per_s(kind: type[Baton], recorded: bool) -> float:
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as cleanup:
        system = kind(Settings(pathlib.Path(directory), [], 0))
        cleanup.callback(system.stop)
        system.start()
        system.leader()
        if recorded:
            servers = ",".join(server.address for server in system.servers)
            cleanup.enter_context(running([BATON, "trace", "--servers", servers]))
        figures = throughput(system, 0.5)
    return figures["throughput"]


def tracing(rounds: int) -> Samples:
    build_unhooked()
    cases = {"cycles/s, built without tracing": (UnhookedBaton, False),
             "cycles/s, tracing off": (Baton, False),
             "cycles/s, while recording": (Baton, True)}
    samples: Samples = {title: [] for title in cases}
    for _ in range(rounds):
        for title, case in cases.items():
            samples[title].append(cycles_per_s(*case))
    return samples


def main() -> None:
    parts = {"simulator": simulator, "tracing": tracing}
    parser = argparse.ArgumentParser(prog="./run bench sim", description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    table = [["", "median", "least", "most"]]
    for name in [args.only] if args.only else parts:
        for title, figures in parts[name](args.rounds).items():
            summary = (statistics.median(figures), min(figures), max(figures))
            table.append([title, *map(show, summary)])
    print(lay_out(table))


if __name__ == "__main__":
    main()
