"""The mutex algorithms and the elections in the simulator: their costs, and their weak spots."""
import json
from xml.etree import ElementTree

import pytest

from harness import baton

MUTEXES = ["central", "ricart-agrawala", "token-ring", "voting"]


def compare(*options):
    result = baton("sim", "compare", "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def play(*lines):
    """Plays a scenario, whose expectations must be met, and returns its counts of messages."""
    result = baton("sim", "run", "--json", "-", input="\n".join(lines))
    assert result.returncode == 0, "\n".join([result.stderr, *lines])
    return json.loads(result.stdout)["messages"]


@pytest.mark.parametrize("n", range(2, 10))
def test_messages_follow_the_formulas(n):
    rows = compare("--nodes", n)
    assert [row["algorithm"] for row in rows] == MUTEXES
    central, ricart, ring, voting = rows
    m = n - 1

    def alone(row):
        return row["messages_per_entry"], row["delay"], row["round_trips"], row["wakes"]

    assert alone(central) == (3, 2, 1, 0)
    assert alone(ricart) == (2 * m, 2 * m, 1, 0)
    assert alone(voting) == (2 * m + m, 2 * m, 1, 0)
    assert alone(ring) == (2 * n, n / 2, (1 + n / 2) / 2, 1)
    assert (ring["delay_least"], ring["delay_mean"], ring["delay_most"]) == (0, m / 2, m)
    for row in rows:
        extra_messages, extra_trips = (1, 1) if row is central else (5, 2)
        assert row["ledger_messages"] == 4 * m + extra_messages
        assert row["round_trips_with_ledger"] == row["round_trips"] + extra_trips

    # One of the 2N-1 contenders is on the coordinator, and sends nothing.
    assert central["contended_messages_per_entry"] == pytest.approx(3 - 3 / (2 * n - 1), abs=0.02)
    assert ricart["contended_messages_per_entry"] == 2 * m
    assert 1 <= ring["contended_messages_per_entry"] < 1.15
    k = voting["contended_tries"]
    assert 1 < k < 3
    # The formula leaves out the few votes that a loser had, and gives back.
    assert 2 * m * k + m - 1e-9 <= voting["contended_messages_per_entry"] < 2 * m * k + m + 0.25

    for row in rows:
        crashes = row["member_crash_ms"], row["coordinator_crash_ms"], row["coordinator_silence_ms"]
        if n == 2:
            assert crashes == (None, None, None)
        else:
            assert 0 < crashes[0] < crashes[1] < 30 and 400 < crashes[2] < 530


def test_elections_follow_the_formulas():
    rows = compare("--elections", "--nodes", "2-9")
    assert len(rows) == 16
    for row in rows:
        n = row["nodes"]
        expected = {"bully": (n - 2, n * (n - 1) - 2, n * (n - 2), 1),
                    "ring": (2 * (n - 1), 2 * (n - 1) ** 2, 2 * (n - 1) ** 2, n - 1)}
        found = (row["messages_best"], row["messages_worst"], row["messages_together"],
                 row["round_trips"])
        assert found == (expected[row["algorithm"]] if n > 2 else (None,) * 4)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_under_contention_nobody_starves(seed):
    for row in compare("--nodes", "4,7", "--seed", seed):
        n = row["nodes"]
        if row["algorithm"] == "token-ring":  # A lap for each client of the crowded node.
            assert row["most_entries_waited"] < n * n and row["fairness"] < 0.8
        else:
            assert row["most_entries_waited"] <= 2 * n and row["fairness"] > 0.99


def test_the_table_and_the_chart_show_every_algorithm(tmp_path):
    result = baton("sim", "compare", "--nodes", "3", "--svg", tmp_path / "chart.svg")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["3", "ricart-agrawala", "4.0", "2(N-1)", "0.0", "13.0"] in rows
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    names = {*MUTEXES, "bully", "ring"}
    assert names <= texts and names == {row[1] for row in rows if row[:1] == ["3"]}


@pytest.mark.parametrize("nodes", ["1", "10", "5-3", "3,", "", "3-4-5", "five"])
def test_a_wrong_size_is_refused(nodes):
    result = baton("sim", "compare", "--nodes", nodes)
    assert (result.returncode, result.stdout) == (64, "") and "--nodes" in result.stderr


@pytest.mark.parametrize("mutex", MUTEXES)
def test_an_idle_cluster_sends_only_heartbeats(mutex):
    lines = ["nodes a b c", f"mutex {mutex}", *(f"client {n}{n} on {n}" for n in "abc")]
    for i in range(300):  # Grants, refused tries, and waits that time out.
        lines += [f"at {i * 30}ms lock {client} name{i} wait {wait} for 8ms"
                  for client, wait in (("aa", "10ms"), ("bb", "0s"), ("cc", "5ms"))]
    early, late = (play(*lines, f"at {end} end") for end in ("10s", "14s"))
    assert early["request"] >= 600
    assert {kind for kind in late if late[kind] != early.get(kind)} == {"heartbeat", "raft"}


@pytest.mark.parametrize("size", [2, 4, 5, 9])
def test_a_split_vote_ends_with_everyone_served(size):
    nodes = "abcdefghi"[:size]
    counts = play(f"nodes {' '.join(nodes)}", "mutex voting",
                  *(f"client {n}{n} on {n}" for n in nodes),
                  *(f"at 0s lock {n}{n} x wait forever for 1ms" for n in nodes),
                  *(f"at 200ms expect answer {n}{n} released" for n in nodes))
    # Each first voted for itself, so all lost their first try.
    assert counts["vote-request"] >= 2 * size * (size - 1)


@pytest.mark.parametrize("fault", ["crash b", "crash d", "reset b c", "power-off b"])
def test_a_lost_token_is_replaced(fault):
    for ms in range(1, 7):  # Wherever it is on its way to c.
        play("nodes a b c d", "mutex token-ring", "client carol on c",
             "at 0s lock carol x wait forever", f"at {ms - 0.5}ms {fault}",
             "at 700ms expect holders x carol")


RING = ["nodes a b c d e f g", "election ring", "weight d 5", "weight g 9", "at 0s power-off g"]


def test_several_ring_initiators_agree():
    play(*RING, *(f"at 100ms suspect {node} g" for node in "ace"),
         "at 700ms expect coordinator d", "at 700ms expect epoch 2",
         "at 700ms expect count election 18", "at 700ms expect count coordinator 18")


def test_the_last_node_of_a_lap_stands_in_for_a_dead_initiator():
    play(*RING, "at 100ms suspect b g", "at 102ms crash b", "at 120ms expect sent a election none",
         "at 120ms expect sent a coordinator c", "at 700ms expect coordinator d")


@pytest.mark.parametrize("fault", ["crash", "power-off"])
@pytest.mark.parametrize("victim, winner", [("b", "d"), ("e", "d"), ("d", "f")])
def test_a_ring_election_outlives_a_death_at_any_step(fault, victim, winner):
    for ms in range(100, 113):  # The initiator, a bystander or the winner, during either lap.
        play(*RING, "at 100ms suspect b g", f"at {ms + 0.5}ms {fault} {victim}",
             f"at 700ms expect coordinator {winner}")


@pytest.mark.parametrize("election", ["bully", "ring"])
@pytest.mark.parametrize("slow_link", ["a / b", "a / c", "b / c"])
def test_nodes_that_start_together_elect_the_heaviest(election, slow_link):
    play("nodes a b c", f"election {election}", "at 0s crash a b c", f"at 0s cut {slow_link}",
         "at 10ms start a b c", "at 50ms heal", "at 400ms expect coordinator c",
         "at 400ms expect members a b c")


@pytest.mark.parametrize("election", ["bully", "ring"])
@pytest.mark.parametrize("mutex", MUTEXES)
def test_the_search_covers_every_pair(mutex, election):
    result = baton("sim", "search", "--mutex", mutex, "--election", election, "--seeds", 4,
                   "--jobs", 1, "--json")
    report = json.loads(result.stdout)
    runs = report["counts"]["runs"]
    assert (report["failures"], runs[mutex], runs[election]) == ([], 4, 4)
