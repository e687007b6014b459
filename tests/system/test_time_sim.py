"""The lines of a scenario that are about time, and the plot. test_sim.py plays the files."""
from xml.etree import ElementTree

import pytest

from harness import ROOT, baton

START = "nodes a b\nat 0s source ntp://server1 a\nat 0s skew b 1s\nat 0s synchronise\n"


def play(text, *options):
    return baton("sim", "run", "-q", "-", *options, input=text)


@pytest.mark.parametrize("wrong, found", [
    ("time b waiting", "following"), ("source a server1 false", "used"),
    ("source a server2 used", "no such source"), ("reason a server1 key", "expected the reason"),
    ("bound a below 1ms", "but found 1."), ("bound a above 1s", "but found 1."),
    ("offset b 1s below 1ms", "but found 1s"), ("apart above 1ms all", "above 1ms")])
def test_an_expectation_can_fail(wrong, found):
    done = play(f"{START}at 3s expect {wrong}\n")
    assert done.returncode == 1 and ":5: expected" in done.stderr and found in done.stderr


def test_the_checker_sees_a_wrong_time():
    done = play(f"{START}at 1s mislead server1 1s\nat 1m end\n")
    assert done.returncode == 1 and "honest time: the interval of a" in done.stderr


@pytest.mark.parametrize("line, status, cause", [
    ("date 2027-02-30T00:00:00", 65, "expected a time from"), ("skew a soon", 65, "a duration"),
    ("source ntp://elsewhere a", 65, "server1"), ("make server5 silent", 65, "server4"),
    ("source ntp://server2 a", 1, "before 'synchronise'"), ("leap-second", 1, "30 June")])
def test_a_wrong_line_is_explained(line, status, cause):
    done = play(f"{START}at 1s {line}\n")
    assert done.returncode == status and cause in done.stderr


def test_the_plot_names_each_node_or_says_that_there_are_no_clocks(tmp_path):
    plot = tmp_path / "clocks.svg"
    done = play("nodes a\nat 1s end\n", "--plot", plot)
    assert done.returncode == 65 and "no clocks" in done.stderr and not plot.exists()
    assert play((ROOT / "examples/scenarios/berkeley.txt").read_text(), "--plot",
                plot).returncode == 0
    assert set("abcde") <= set(ElementTree.parse(plot).getroot().itertext())
