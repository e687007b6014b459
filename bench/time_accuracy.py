"""baton's estimator beside a real chronyd, on the same packets, in made-up worlds."""
import array
import bisect
import dataclasses
import json
import math
import os
import pathlib
import random
import shutil
import statistics
import subprocess
import tempfile
from typing import Callable

SECONDS = 200_000
SETTLING_S = 20_000
SLOT_S = 32
START_NS = 1_800_000_000 * 10**9
MS = 1e-3

# The delays out and back, at a time, on one server's path.
Path = Callable[[float], tuple[float, float]]
PathMaker = Callable[[random.Random], Path]


def independent(draw: Callable[[random.Random], float], out: float = MS,
                back: float = MS) -> PathMaker:
    return lambda rng: lambda _: (out + draw(rng), back + draw(rng))


def exponential(mean: float, out: float = MS, back: float = MS) -> PathMaker:
    return independent(lambda rng: rng.expovariate(1 / mean), out, back)


def bursty(one_way: bool) -> PathMaker:
    """Calm for about 100 minutes, then 50 times the queueing for about 20."""
    def make(rng: random.Random) -> Path:
        congested = False

        def path(_: float) -> tuple[float, float]:
            nonlocal congested
            congested ^= rng.random() < SLOT_S / (1200 if congested else 6000)
            out = 5 * MS if congested else 0.1 * MS
            back = 0.1 * MS if one_way else out
            return MS + rng.expovariate(1 / out), MS + rng.expovariate(1 / back)
        return path
    return make


def spiky(rng: random.Random) -> float:
    """One packet in five meets a long queue."""
    return rng.expovariate(1 / (0.1 * MS)) + (rng.random() < 0.2) * rng.expovariate(1 / (20 * MS))


def congested_by_turns(rng: random.Random) -> Path:
    def path(second: float) -> tuple[float, float]:
        mean = 10 * MS if second % 2400 < 1200 else 0.2 * MS
        return MS + rng.expovariate(1 / mean), MS + rng.expovariate(1 / mean)
    return path


def rerouted(rng: random.Random) -> Path:
    """About every five hours, both directions take a new route of 1 to 10 ms."""
    base = MS

    def path(_: float) -> tuple[float, float]:
        nonlocal base
        if rng.random() < SLOT_S / 18_000:
            base = rng.uniform(MS, 10 * MS)
        return base + rng.expovariate(1 / MS), base + rng.expovariate(1 / MS)
    return path


@dataclasses.dataclass
class Scenario:
    name: str
    path: PathMaker = exponential(MS)
    server_errors: tuple[float, ...] = (0,)
    wander: float = 1e-9
    extra_rate: Callable[[int], float] = lambda _: 0
    max_drift: str = "1ppm"


STANDARD = [
    Scenario("1 server, 10 us jitter", exponential(0.01 * MS)),
    Scenario("1 server, 1 ms"),
    Scenario("1 server, 10 ms", exponential(10 * MS)),
    Scenario("4 servers, 1 ms", server_errors=(0, 0, 0, 0)),
    Scenario("4, one 50 ms wrong", server_errors=(0, 0, 0, 50 * MS)),
    Scenario("4, one 2 ms wrong", server_errors=(0, 0, 0, 2 * MS)),
]
OTHER_NOISE = [
    Scenario("normal delay", independent(lambda rng: max(rng.gauss(4 * MS, MS), 0))),
    Scenario("normal, 0.2 ms", independent(lambda rng: max(rng.gauss(MS, 0.2 * MS), 0))),
    Scenario("gamma delay", independent(lambda rng: rng.gammavariate(3, 0.3 * MS))),
    Scenario("uniform delay", independent(lambda rng: rng.uniform(0, 2 * MS))),
    Scenario("Pareto delay", independent(lambda rng: min(MS * (rng.paretovariate(1.5) - 1), 1))),
    Scenario("lognormal delay", independent(lambda rng: min(rng.lognormvariate(-8, 1.5), 1))),
    Scenario("bursts", bursty(one_way=False)),
    Scenario("bursts, one way", bursty(one_way=True)),
    Scenario("spikes", independent(spiky)),
    Scenario("congested half the time", congested_by_turns),
    Scenario("route changes", rerouted),
    Scenario("temperature swings", extra_rate=lambda t: 0.5e-6 * math.sin(t * math.tau / 7200),
             max_drift="15ppm"),
    Scenario("10 times the wander", wander=1e-8, max_drift="15ppm"),
    Scenario("a tenth of the wander", wander=1e-10),
]
HOSTILE = [
    Scenario("asymmetric path", exponential(0.1 * MS, 5 * MS, 0.001 * MS)),
    Scenario("10 ppm frequency steps", exponential(0.1 * MS, 0.01 * MS, 0.01 * MS),
             extra_rate=lambda t: 10e-6 * (t // 30_000 % 2), max_drift="15ppm"),
]


@dataclasses.dataclass
class Score:
    rms_us: float
    bound_us: float
    outside: int

    @staticmethod
    def of(readings: list[tuple[int, float, float]]) -> "Score":
        """Each reading is a second, an error and its bound. Settling excuses no broken bound."""
        settled = [reading for reading in readings if reading[0] >= SETTLING_S]
        return Score(math.sqrt(statistics.fmean(error**2 for _, error, _ in settled)) / 1000,
                     statistics.fmean(bound for _, _, bound in settled) / 1000,
                     sum(abs(error) > bound for _, error, bound in readings))

    @staticmethod
    def mean(scores: list["Score"]) -> "Score":
        return Score(statistics.fmean(score.rms_us for score in scores),
                     statistics.fmean(score.bound_us for score in scores),
                     sum(score.outside for score in scores))


def make_world(scenario: Scenario, seed: int) -> "array.array[float]":
    """In the layout that time_world.c reads."""
    rng = random.Random(f"{scenario.name} {seed}")
    world = array.array("d", [SECONDS, len(scenario.server_errors)])
    error, rate = 10 * MS, 0.0
    for second in range(SECONDS):
        world.append(error)
        rate += rng.gauss(0, scenario.wander)
        error += rate + scenario.extra_rate(second)
    for server_error in scenario.server_errors:
        path = scenario.path(rng)
        for slot in range(SECONDS // SLOT_S):
            world.extend((*path(slot * SLOT_S), server_error))
    return world


def chronyd(directory: pathlib.Path, port: int) -> list[str]:
    """A server on loopback. With -x it leaves the machine's clock alone."""
    user = ["-u", "root"] if os.geteuid() == 0 else ["-U"]
    return [shutil.which("chronyd") or "/usr/sbin/chronyd", "-4", "-x", "-d", "-L", "2", *user,
            f"port {port}", "bindaddress 127.0.0.1", "allow 127.0.0.1", "cmdport 0",
            "bindcmdaddress /", f"pidfile {directory}/pid"]


def run_chrony(directory: pathlib.Path, servers: int, preload: str) -> Score:
    lines = [f"server 127.0.1.{n + 1} port 11123 minpoll 6 maxpoll 6" for n in range(servers)]
    subprocess.run([*chronyd(directory, 11124), *lines], cwd=directory,
                   env={"LD_PRELOAD": preload}, check=True, timeout=60)
    rows = (line.split(",") for line in (directory / "chrony.csv").read_text().splitlines())
    return Score.of([(int(second), float(error), float(bound)) for second, error, bound in rows])


def run_baton(baton: str, directory: pathlib.Path, scenario: Scenario,
              world: "array.array[float]") -> Score:
    """Carries each estimate forward, as the daemon does, to when chronyd was asked."""
    output = subprocess.run([baton, "time", "replay", "--json", "--max-drift", scenario.max_drift,
                             directory / "exchanges.csv"], check=True, capture_output=True,
                            text=True).stdout
    rows = [row for row in map(json.loads, output.splitlines()) if row["error_ns"] is not None]
    times = [row["t4_ns"] for row in rows]
    readings = []
    for second in range(0, SECONDS - 2 * SLOT_S, 16):
        clock_error_ns = round(world[2 + second] * 1e9)
        local_ns = START_NS + second * 10**9 + clock_error_ns
        if (at := bisect.bisect(times, local_ns) - 1) >= 0:
            row, age = rows[at], (local_ns - times[at]) / 1e9
            readings.append((second, row["offset_ns"] + row["rate_ppb"] * age + clock_error_ns,
                             row["error_ns"] + row["drift_ppb"] * age))
    return Score.of(readings)


def compare(baton: str, preload: str, scenario: Scenario, seeds: range) -> tuple[Score, Score]:
    """Returns baton's score, and chrony's."""
    ours, theirs = [], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as name:
            directory = pathlib.Path(name)
            world = make_world(scenario, seed)
            (directory / "world").write_bytes(world.tobytes())
            theirs.append(run_chrony(directory, len(scenario.server_errors), preload))
            # Overlapping exchanges are logged as they start, and replayed as they end.
            log = directory / "exchanges.csv"
            header, *rows = log.read_text().splitlines(keepends=True)
            log.write_text(header + "".join(sorted(rows, key=lambda r: int(r.split(",")[4]))))
            ours.append(run_baton(baton, directory, scenario, world))
    return Score.mean(ours), Score.mean(theirs)


def report(baton: str, preload: str, seeds: range, only: str) -> None:
    print("| Scenario | RMS error, us | chrony | Ratio | Mean bound, us | chrony "
          "| Readings outside it | chrony |\n|---|--:|--:|--:|--:|--:|--:|--:|")
    for group in STANDARD, OTHER_NOISE, HOSTILE:
        ratios = []
        for scenario in (scenario for scenario in group if only in scenario.name):
            ours, theirs = compare(baton, preload, scenario, seeds)
            ratios.append(ours.rms_us / theirs.rms_us)
            note = "" if scenario.max_drift == "1ppm" else f" (at {scenario.max_drift})"
            print(f"| {scenario.name} | {ours.rms_us:.1f} | {theirs.rms_us:.1f} | {ratios[-1]:.2f}"
                  f" | {ours.bound_us:.0f}{note} | {theirs.bound_us:.0f} | {ours.outside}"
                  f" | {theirs.outside} |", flush=True)
        if group is STANDARD and len(ratios) == len(group):
            print(f"| **geometric mean** | | | **{statistics.geometric_mean(ratios):.2f}** "
                  "| | | | |")
