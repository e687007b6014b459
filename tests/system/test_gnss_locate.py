import json
import math

import pytest

from harness import baton

LIGHT = 299792458
ROOM = [(0, 0, 0), (30, 0, 3), (30, 20, 0), (0, 20, 3), (15, 8, 9), (5, 15, 6), (22, 3, 7)]
SPOT = (12, 7, 1)


def ranges(beacons, spot, offset=0):
    header = ",".join(f"{axis}_m" for axis in "xyz"[:len(spot)]) + ",range_m\n"
    return header + "".join(",".join(map(str, [*beacon, math.dist(beacon, spot) + offset])) + "\n"
                            for beacon in beacons)


def locate(text, *options, status=0):
    result = baton("gnss", "locate", "--json", *options, "-", input=text)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout) if result.stdout else result.stderr


def position(answer):
    return tuple(round(answer[key], 3) for key in ("x_m", "y_m", "z_m") if key in answer)


def test_position_and_clock_in_3d():
    answer = locate(ranges(ROOM, SPOT, offset=-300))
    assert (position(answer), answer["status"]) == (SPOT, "ok")
    assert answer["clock_ns"] == pytest.approx(-300 / LIGHT * 1e9)


def test_one_beacon_more_than_coordinates_gives_the_clock_unchecked():
    text = ranges([(0, 0), (60, 0), (30, 90)], (30, 40), offset=LIGHT / 1e6)
    result = baton("gnss", "locate", "-", input=text)
    assert result.stdout == (
        "position  x 30.0000 m, y 40.0000 m\n"
        "clock     +1000.000 ns (receiver minus beacons)\nstatus    unchecked\n")


def test_unix_times_keep_their_nanoseconds():
    rows = []
    for i, (x, y, _) in enumerate(ROOM):
        sent, flight = i * 5000, round(math.dist((x * 100, y * 100), (1200, 700)) / LIGHT * 1e9)
        rows.append(f"{x * 100},{y * 100},1700000000{sent:09},1700000000.{sent + flight + 777:09}")
    answer = locate("x,y,sent_ns,arrival_s\n" + "\n".join(rows))
    assert math.dist(position(answer), (1200, 700)) < 0.5
    assert answer["clock_ns"] == pytest.approx(777, abs=1)


def test_sound_from_a_spreadsheet():
    rows = [
        f"{x};{y};{z};{math.dist((x, y, z), SPOT) / 0.343 + 250}".replace(".", ",")
        for x, y, z in ROOM]
    answer = locate("\ufeffHall\r\n\r\nX (m);Y (m);Z (m);Arrival (ms)\r\n" + "\r\n".join(rows),
                    "--speed", "343")
    assert position(answer) == SPOT
    assert answer["clock_ns"] == pytest.approx(250e6)


@pytest.mark.parametrize("beacons, spot, mirror", [
    ([(0, 0), (10, 0)], (3, 4), (3, -4)),
    ([(0, 0), (10, 0), (25, 0), (40, 0)], (13, 9), (13, -9)),
    ([(x, y, 5) for x, y, _ in ROOM], SPOT, (12, 7, 9)),
])
def test_two_answers_are_both_given(beacons, spot, mirror):
    report = locate(ranges(beacons, spot), status=1)
    assert report["status"] == "ambiguous" and "x_m" not in report
    assert sorted(map(position, report["answers"])) == sorted([spot, mirror])
    assert position(locate(ranges(beacons, spot), "--near", ",".join(map(str, spot)))) == spot


def test_two_answers_that_differ_in_the_clock():
    text = ranges([(0, 0), (10, 0), (0, 10)], (-8, -6))
    assert len(locate(text, status=1)["answers"]) == 2
    assert position(locate(text, "--no-clock")) == (-8, -6)


def test_a_faulty_beacon_is_excluded_once_the_error_is_known():
    text = ranges(ROOM, SPOT) + "28,18,8,23\n"
    assert locate(text)["residual_m"] > 0.3
    answer = locate(text, "--error", "0.05")
    assert (position(answer), answer["excluded"]) == (SPOT, ["beacon 8"])


@pytest.mark.parametrize("text, message", [
    (ranges(ROOM[:2], SPOT), "too few beacons"),
    ("x,y,range\n", "too few beacons"),
    (ranges([(i, 2 * i, 0) for i in range(5)], SPOT), "do not fix a position"),
    (ranges([(1, 1)] * 4, (5, 5)), "do not fix a position"),
    ("x,y,range\n0,0,1\n10,0,1\n", "no position fits"),
    ("x,y,range\n0,0,1\n1,one,1\n", "standard input:3: y_m: 'one' is not a number"),
    ("x,y,range_km\n0,0,1\n", "needs exactly one of range_m"),
    ("x,y,range\n" + "1,2,3\n" * 1001, "more than 1000 beacons"),
], ids=range(8))
def test_what_cannot_be_solved_says_why(text, message):
    assert message in locate(text, status=65)
