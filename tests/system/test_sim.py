"""baton sim run and baton sim search."""
import json
import re
import subprocess
import sys

import pytest

from harness import ROOT, SANITIZED, baton

SCENARIOS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("*/scenarios/*.txt"))
BULLY = ROOT / "examples/scenarios/bully.txt"
FAILOVER = ROOT / "examples/scenarios/failover.txt"
CAST = "nodes a b c\nclient alice on a\nclient bob on b\n"


def play(text, *options):
    return baton("sim", "run", "-", *options, input=text)


@pytest.mark.parametrize("path", SCENARIOS)
def test_scenario(path):
    done = baton("sim", "run", "--json", ROOT / path)
    assert (done.returncode, done.stderr) == (0, "")
    expectations = re.findall(r"(?m)^at +\S+ +expect", (ROOT / path).read_text())
    assert json.loads(done.stdout)["expectations_met"] == len(expectations) > 0


def test_the_transcript_tells_the_bully_election_in_order():
    done = baton("sim", "run", BULLY, "--kind", "election,ok,coordinator")
    lines = [" ".join(line.split()[1:]) for line in done.stdout.splitlines()]
    story = ["7 loses power", "4 suspects 7", "4 election -> 5", "4 election -> 6",
             "4 election -> 7 (no link)", "6 ok -> 4", "6 coordinator -> 0"]
    assert [line for line in lines if line in story] == story
    assert re.search(r"(?m)^ +3  ok\n +6  coordinator$", done.stdout)


@pytest.mark.parametrize("mutex", ["ricart-agrawala", "token-ring", "voting"])
def test_a_scenario_runs_under_another_algorithm(mutex):
    done = baton("sim", "run", FAILOVER, "--mutex", mutex, "--election", "ring", "--json")
    own = {"ricart-agrawala": "ra-ok", "token-ring": "token", "voting": "vote"}[mutex]
    assert done.returncode == 0 and json.loads(done.stdout)["messages"][own] > 0


@pytest.mark.parametrize("wrong, found", [
    ("coordinator a", "c"), ("members a b", "a b c"), ("epoch 2", "1"), ("state a down", "active"),
    ("holders x bob", "alice"), ("holders x none", "alice"), ("answer alice busy", "granted"),
    ("sent a request b", "c"), ("count request 5", "1")])
def test_an_expectation_can_fail(wrong, found):
    done = play(f"{CAST}at 0s lock alice x\nat 1s expect {wrong}\n", "-q")
    assert done.returncode == 1
    assert ":5: expected" in done.stderr and done.stderr.endswith(f"but found {found}\n")


def test_clocks_beyond_the_stated_limit_break_exclusion_and_the_checker_says_so():
    race = "at 0s lock alice x\nat 1s lock bob x wait forever\nat 20s end\n"
    assert play(f"{CAST}drift alice -4900\ndrift c 4900\n{race}").returncode == 0
    done = play(f"{CAST}drift alice -30000\n{race}")
    assert done.returncode == 1 and "exclusion: bob got x" in done.stderr


@pytest.mark.parametrize("line, expected", [
    ("node d", "expected at, nodes, client"),
    ("nodes d a", "expected a new name"),
    ("nodes d e f g h i j", "at most 9 nodes"),
    ("client carol at a", "expected 'on', not 'at'"),
    ("mutex paxos", "central|ricart-agrawala|token-ring|voting, not 'paxos'"),
    ("delay 1ms 2ms", "expected the end of the line, not '2ms'"),
    ("at soon crash a", "expected a time"),
    ("at 1s crash a", "expected a time from 2s"),
    ("at 3s explode a", "expected crash, power-off"),
    ("at 3s expect rain", "expected coordinator, members"),
    ("at 3s crash d", "expected a node (a, b, c), not 'd'"),
    ("at 3s cut a b", "expected '/', but the line ends"),
    ("at 3s lock carol x", "expected a client (alice, bob)"),
    ("at 3s lock alice x ttl 1ms", "expected a TTL from"),
    ("at 3s lock alice x quickly", "expected ttl, wait, for"),
    ("at 3s crash \x1b[2J", r"not '\x1b[2J'")])
def test_a_wrong_line_is_named_with_what_was_expected(tmp_path, line, expected):
    path = tmp_path / "wrong.txt"
    path.write_text(f"{CAST}at 2s heal\n{line}\n")
    done = baton("sim", "run", path)
    assert (done.returncode, done.stdout) == (65, "")
    assert "wrong.txt:5: " in done.stderr and expected in done.stderr


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "at 0s heal\n"])
def test_a_scenario_needs_nodes_and_something_to_do(text):
    done = play(text)
    assert done.returncode == 65 and "expected a line such as" in done.stderr


def test_a_scenario_as_windows_saves_it(tmp_path):
    keywords = r"\b(nodes|client|on|at|lock|for|wait|forever|crash|expect|holders|none)\b"
    text = re.sub(keywords, lambda word: word[0].upper(), FAILOVER.read_text())
    text = text.replace("a b c", "a\N{NO-BREAK SPACE}b, c")
    path = tmp_path / "saved.txt"
    path.write_bytes(text.replace("\n", " \r\n\r\n").replace("  ", "\t").encode("utf-8-sig"))
    clean = baton("sim", "run", FAILOVER)
    assert baton("sim", "run", path).stdout == clean.stdout and clean.returncode == 0


@pytest.mark.parametrize("first", [1, 101, 201])
def test_fixed_seeds_break_no_promise(first):
    seeds = 30 if SANITIZED else 100
    done = baton("sim", "search", "--from", first, "--seeds", seeds, "--jobs", 1, "--json")
    report = json.loads(done.stdout)
    assert (report["failures"], report["seeds"], done.returncode) == ([], seeds, 0)
    assert report["counts"]["events"]["grants"] > 10 * seeds
    assert len(report["counts"]["faults"]) >= 15
    assert set(report["counts"]["runs"]) >= {
        "central", "ricart-agrawala", "token-ring", "voting", "bully", "ring",
        "UTC", "cluster time"}
    assert set(report["counts"]["events"]) >= {"deadlocks broken", "changes of the nodes"}


def test_a_seed_gives_the_same_run_replayed_traced_or_in_a_search():
    def counts(*options):
        return json.loads(baton("sim", "search", "--json", *options).stdout)["counts"]

    for seed in range(1, 6):
        assert counts("--seed", seed) == counts("--from", seed, "--seeds", 1)
    assert counts("--seeds", 8, "--jobs", 1) == counts("--seeds", 8, "--jobs", 3)
    first, second = (baton("sim", "search", "--seed", 7, "--messages").stdout.splitlines()[:-1]
                     for _ in range(2))
    assert first == second and len(first) > 100


def test_each_rule_of_the_mutation_script_is_still_in_the_source():
    done = subprocess.run([sys.executable, ROOT / "tests/mutation/mutate.py", "--list"],
                          capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
