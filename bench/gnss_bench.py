"""Compares `baton gnss solve` with RTKLIB's rnx2rtkp: speed, accuracy and the receiver's clock.

DATA is a folder of recordings with a cases.tsv, whose columns include case, obs, nav (separated by
commas), systems, epochs, ref_x, ref_y and ref_z.
"""
import argparse
import csv
import dataclasses
import gzip
import itertools
import json
import math
import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from typing import Any, Iterator

ROOT = pathlib.Path(__file__).resolve().parents[1]
BATON = os.environ.get("BATON", str(ROOT / "build" / "baton"))

RTKLIB_OPTIONS = {"pos1-posmode": "single", "pos1-elmask": "15", "pos1-tropopt": "saas",
                  "pos1-sateph": "brdc", "pos2-rejgdop": "30", "out-solformat": "xyz",
                  "out-timesys": "gpst", "out-timeform": "tow", "out-timendec": "9"}
ONE_FREQUENCY = {"pos1-frequency": "l1", "pos1-ionoopt": "brdc"}
TWO_FREQUENCIES = {"pos1-frequency": "l1+l2+l5", "pos1-ionoopt": "dual-freq"}
NAVSYS = {"G": "1", "GE": "9"}
HEADINGS = ["Recording", "Systems", "Epochs", "baton", "baton, `ok` rows", "RTKLIB",
            "RTKLIB, two frequencies", "Clock (ns)", "baton epochs/s", "RTKLIB epochs/s", "Ratio"]

Arcs = dict[tuple[str, int], tuple[int, list[int]]]  # By satellite and column: order, differences.
Report = dict[str, Any]


@dataclasses.dataclass
class Case:
    name: str
    systems: str
    files: list[str]  # Plain text, the observations first.
    epochs: int
    reference: list[float]
    folder: pathlib.Path


def expand_record(satellite: str, fields: list[str], before: Arcs, arcs: Arcs) -> str:
    text = satellite
    for column, field in enumerate(fields):
        if not field:
            text += " " * 16
            continue
        if "&" in field:
            order, differences = int(field[0]), [int(field[2:])]
        else:
            order, old = before[satellite, column]
            differences = list(itertools.accumulate([int(field), *reversed(old[:order])]))[::-1]
        arcs[satellite, column] = order, differences
        text += f"{differences[0] / 1000:14.3f}  "
    return text.rstrip()


def expand(lines: Iterator[str]) -> Iterator[str]:
    """Compact RINEX 3, without events, as plain text without flags. rnx2rtkp cannot read it."""
    columns = {}
    for line in itertools.islice(lines, 2, None):
        yield line
        if line[60:].startswith("SYS / # / OBS TYPES") and line[0] != " ":
            columns[line[0]] = int(line[1:6])
        if "END OF HEADER" in line:
            break
    epoch = ""
    arcs: Arcs = {}
    for line in lines:
        pairs = itertools.zip_longest("" if line[0] == ">" else epoch, line, fillvalue=" ")
        epoch = "".join(old if new == " " else " " if new == "&" else new for old, new in pairs)
        yield epoch[:35]
        next(lines)
        before, arcs = arcs, {}
        for i in range(int(epoch[32:35])):
            satellite = epoch[41 + 3 * i:44 + 3 * i]
            fields = next(lines).split(" ")[:columns[satellite[0]]]
            yield expand_record(satellite, fields, before, arcs)


def plain_copy(path: pathlib.Path, folder: pathlib.Path) -> str:
    if path.suffix.endswith("d"):  # Compact RINEX 2 needs its plain twin beside it.
        path = path.with_suffix(path.suffix[:-1] + "o")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = content.decode("latin-1").splitlines()
    if "CRINEX" in lines[0]:
        lines = list(expand(iter(lines)))
    copy = folder / path.name.removesuffix(".gz").replace(".crx", ".rnx")
    copy.write_text("\n".join(lines) + "\n", "latin-1")
    return str(copy)


def baton_command(case: Case) -> list[str]:
    return [BATON, "gnss", "solve", "--systems", case.systems, *case.files]


def rtklib_command(case: Case, options: dict[str, str]) -> list[str]:
    settings = {**RTKLIB_OPTIONS, **options, "pos1-navsys": NAVSYS[case.systems]}
    (case.folder / "rtklib.conf").write_text("".join(f"{key}={value}\n"
                                                     for key, value in settings.items()))
    return ["rnx2rtkp", "-k", "rtklib.conf", "-o", "rtklib.pos", *case.files]


def seconds_to_run(command: list[str], folder: pathlib.Path) -> float:
    with open(folder / "stdout", "wb") as out:
        start = time.perf_counter()
        subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, cwd=folder, check=True)
        return time.perf_counter() - start


def accuracy(case: Case, positions: list[list[float]]) -> Report:
    squares = [math.dist(position, case.reference) ** 2 for position in positions]
    rms_m = math.sqrt(statistics.fmean(squares)) if squares else None
    return {"solved": len(squares), "rms_m": rms_m}


def run_rtklib(case: Case, options: dict[str, str]) -> tuple[Report, dict[int, float]]:
    """Its accuracy, and its clock offsets by the second of the week."""
    seconds_to_run(rtklib_command(case, {**options, "out-outstat": "state"}), case.folder)
    rows = [
        line.split() for line in (case.folder / "rtklib.pos").read_text().splitlines()
        if line[0] != "%"]
    states = csv.reader((case.folder / "rtklib.pos.stat").read_text().splitlines())
    return (accuracy(case, [[float(value) for value in row[2:5]] for row in rows]),
            {round(float(state[2])): float(state[5]) for state in states if state[0] == "$CLK"})


def compare(case: Case, rounds: int) -> Report:
    timings = [(seconds_to_run(rtklib_command(case, ONE_FREQUENCY), case.folder),
                seconds_to_run(baton_command(case), case.folder)) for _ in range(rounds)]
    theirs, ours = (case.epochs / statistics.median(column) for column in zip(*timings))
    rows = list(csv.DictReader((case.folder / "stdout").read_text().splitlines()))
    positions = [[float(row[f"{axis}_m"]) for axis in "xyz"] for row in rows]
    single, clocks = run_rtklib(case, ONE_FREQUENCY)
    checked = [position for position, row in zip(positions, rows) if row["status"] == "ok"]
    differences = [abs(float(row["clock_ns"]) - clocks[second]) for row in rows
                   if (second := round(float(row["tow"]))) in clocks]
    return {"case": case.name, "systems": case.systems, "epochs": case.epochs,
            "baton": {**accuracy(case, positions), "epochs_per_s": ours},
            "baton_ok": accuracy(case, checked),
            "rtklib": {**single, "epochs_per_s": theirs},
            "rtklib_dual": run_rtklib(case, TWO_FREQUENCIES)[0],
            "clock_difference_ns": statistics.median(differences)}


def table_row(report: Report) -> str:
    ours, theirs = report["baton"]["epochs_per_s"], report["rtklib"]["epochs_per_s"]
    cells = [report["case"], report["systems"], report["epochs"]]
    for result in (report[key] for key in ("baton", "baton_ok", "rtklib", "rtklib_dual")):
        cells.append(f"{result['rms_m']:,.2f} ({result['solved']})" if result["solved"] else "–")
    cells += [
        f"{report['clock_difference_ns']:.0f}", f"{ours:,.0f}", f"{theirs:,.0f}",
        f"{ours / theirs:.1f}×"]
    return "| " + " | ".join(map(str, cells)) + " |"


def read_cases(data: pathlib.Path, names: list[str], folder: pathlib.Path) -> Iterator[Case]:
    for row in csv.DictReader((data / "cases.tsv").read_text().splitlines(), delimiter="\t"):
        if names and row["case"] not in names:
            continue
        files = [plain_copy(data / name, folder) for name in (row["obs"], *row["nav"].split(","))]
        for systems in ("G", "GE") if "E" in row["systems"] else ("G",):
            yield Case(row["case"], systems, files, int(row["epochs"]),
                       [float(row[f"ref_{axis}"]) for axis in "xyz"], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--data", type=pathlib.Path, default=ROOT.parent / "shared" / "gnss")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="one object a line")
    args = parser.parse_args()
    if not (args.data / "cases.tsv").is_file():
        parser.error(f"there is no cases.tsv in {args.data}; name a folder with --data")
    if not args.json:
        print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in read_cases(args.data, args.cases, pathlib.Path(folder)):
            report = compare(case, args.rounds)
            print(json.dumps(report) if args.json else table_row(report), flush=True)


if __name__ == "__main__":
    main()
