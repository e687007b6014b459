"""Measures baton's locks beside etcd, ZooKeeper and Redis. docs/benchmarks.md has the method."""
import argparse
import contextlib
import json
import pathlib
import shlex
import signal
import sys
import tempfile

from parts import PARTS
from processes import BenchError
from results import Samples, make_report, markdown, show
from systems import SYSTEMS, Settings, System

EXAMPLES = """examples:
  ./run bench                                      everything, in about six minutes
  ./run bench latency --systems baton,floor        one row, for tuning
  ./run bench handoffs --node-options='--mutex voting'
  ./run bench gnss, ./run bench time               the other benchmarks, with their own options
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, epilog=EXAMPLES,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--systems", type=lambda text: text.split(","), default=list(SYSTEMS),
                        help=f"some of {','.join(SYSTEMS)}")
    parser.add_argument("--rounds", type=int, help="for every part (default: 1 to 5, by its cost)")
    parser.add_argument("--seconds", type=float, default=1, help="of load in a round (default: 1)")
    parser.add_argument("--warm-up", type=float, default=36, metavar="SECONDS",
                        help="of load for ZooKeeper's JVM before it is measured (default: 36)")
    parser.add_argument("--node-options", type=shlex.split, default=[], metavar="OPTIONS",
                        help="more options for each `baton serve`")
    parser.add_argument("--json", action="store_true", help="report every round's figure as JSON")
    arguments = parser.parse_intermixed_args()
    for chosen, known in (arguments.parts, list(PARTS)), (arguments.systems, list(SYSTEMS)):
        for name in set(chosen) - set(known):
            parser.error(f"{name!r} is not one of {', '.join(known)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (0.01 <= arguments.seconds <= 60 and 0 <= arguments.warm_up <= 180):
        parser.error("--seconds must be from 0.01 to 60, and --warm-up from 0 to 180")
    arguments.parts = [part for part in PARTS if part in (arguments.parts or PARTS)]
    arguments.systems = [name for name in SYSTEMS if name in arguments.systems
                         and any(name in PARTS[part].rounds for part in arguments.parts)]
    if not arguments.systems:
        parser.error("none of those systems takes part in those measurements")
    return arguments


def run_part(name: str, systems: list[System], arguments: argparse.Namespace,
             samples: Samples) -> None:
    part = PARTS[name]
    rounds = {system: arguments.rounds or part.rounds[system.name]
              for system in systems if system.name in part.rounds}
    for number in range(max(rounds.values(), default=0)):
        due = [system for system in rounds if number < rounds[system]]
        # Back and forth, so that no system always runs in the wake of the same other one.
        for system in due[::-1] if number % 2 else due:
            for row, figure in part.measure(system, arguments.seconds).items():
                samples.setdefault(row, {}).setdefault(system.name, []).append(figure)
                print(f"{row}, round {number + 1}: {system.name} {show(figure)}", file=sys.stderr)


def measure(arguments: argparse.Namespace, samples: Samples) -> None:
    with contextlib.ExitStack() as cleanup:
        directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="baton-bench-"))
        settings = Settings(pathlib.Path(directory), arguments.node_options, arguments.warm_up)
        systems = [SYSTEMS[name](settings) for name in arguments.systems]
        for system in systems:
            cleanup.callback(system.stop)
            system.start()
        for system in systems:
            if system.servers:
                system.leader()
        for part in arguments.parts:
            run_part(part, systems, arguments, samples)


def main() -> int:
    arguments = parse_arguments()
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    samples: Samples = {}
    failure = ""
    try:
        measure(arguments, samples)
    except (BenchError, KeyboardInterrupt) as error:
        failure = str(error) or "interrupted"
    report = make_report(samples)
    if report:
        print(json.dumps(report) if arguments.json else markdown(report, arguments.systems))
    if failure:
        print(f"The benchmark did not finish: {failure}", file=sys.stderr)
    return 1 if failure else 0


if __name__ == "__main__":
    sys.exit(main())
