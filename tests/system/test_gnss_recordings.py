"""Real receivers' recordings, against RTKLIB's results. They are not part of the project."""
import csv
import gzip
import math
import statistics

import pytest

from harness import ROOT, baton

DATA = ROOT.parent / "shared" / "gnss"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"no recordings in {DATA}")


def table(path, delimiter=","):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def solve(case, systems):
    result = baton("gnss", "solve", "--systems", systems, case["obs"], *case["nav"].split(","),
                   cwd=DATA)
    assert result.returncode == 0 and "damaged" not in result.stderr, result.stderr
    rows = list(csv.DictReader(result.stdout.splitlines()))
    for row in rows:
        row["error"] = math.hypot(*(float(row[f"{axis}_m"]) - float(case[f"ref_{axis}"])
                                    for axis in "xyz"))
    return rows


@pytest.fixture(scope="module")
def runs():
    return [(case, systems, solve(case, systems)) for case in table(DATA / "cases.tsv", "\t")
            for systems in (["G", "GE"] if "E" in case["systems"] else ["G"])]


def test_accuracy_clock_and_integrity(runs):
    ratios = []
    for case, systems, rows in runs:
        assert max(row["error"] for row in rows if row["status"] == "ok") < 100, case["case"]
        if "not surveyed" not in case["ref_source"]:
            theirs = "rtklib_gps" if systems == "G" else "rtklib_all"
            assert len(rows) >= 0.99 * int(case[f"{theirs}_solved"]), case["case"]
            rms = math.sqrt(statistics.fmean(row["error"] ** 2 for row in rows))
            ratios.append(rms / float(case[f"{theirs}_rms3d_m"]))
        if systems == "G":
            clocks = {round(float(row["tow"])): float(row["clock_ns"])
                      for row in table(next((DATA / case["case"]).glob("rtklib-gps.csv*")))}
            assert statistics.median(
                abs(float(row["clock_ns"]) - clocks[second]) for row in rows
                if (second := round(float(row["tow"]))) in clocks) < 50, case["case"]
    assert max(ratios) <= 1 and statistics.geometric_mean(ratios) <= 0.7


def test_a_compact_file_and_its_plain_twin_agree():
    compact, plain = (baton("gnss", "solve", name, "brdc0010.21n", cwd=DATA / "delf-2021").stdout
                      for name in ("delf0010.21d", "delf0010.21o"))
    assert compact == plain != ""


def test_nmea_logs():
    for log in table(DATA / "nmea" / "expected.tsv", "\t"):
        rows = list(
            csv.DictReader(baton("gnss", "nmea", DATA / "nmea" / log["file"]).stdout.splitlines()))
        assert (rows[0]["utc"], rows[-1]["utc"]) == (log["first_valid_utc"], log["last_valid_utc"])
        assert log["note"].endswith(f" {len(rows)} valid RMC.")
