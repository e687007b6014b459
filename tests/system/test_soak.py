"""The soak test's checker can fail, and its stage can be set."""
import os
import subprocess
import sys

import pytest

from harness import ROOT, SANITIZED
from namespaces import obstacle

sys.path.append(str(ROOT / "tests" / "soak"))
from verdict import Hold, Usage, growth, overlaps, tokens_out_of_order  # noqa: E402


def holds(*rows):
    return [Hold(name, token, f"client{token}", *times) for name, token, *times in rows]


def test_a_sound_history_passes():
    history = holds(("x", 1, 0, 1, 2), ("y", 2, 0, 1, 9), ("x", 4, 0, 2, 5),
                    ("x", 3, 0, 3, 2))  # The news of this one came when it had run out.
    assert [*overlaps(history), *tokens_out_of_order(history)] == []


def test_every_hold_inside_a_long_one_is_an_overlap():
    found = list(overlaps(holds(("x", 2, 0, 2, 3), ("x", 3, 0, 4, 5), ("x", 1, 0, 1, 9))))
    assert len(found) == 2 and all("client1" in line for line in found)


@pytest.mark.parametrize("second", [("x", 5, 0, 3, 4), ("x", 4, 0, 3, 4), ("x", 4, 2, 3, 0)])
def test_a_token_that_does_not_rise_is_found(second):
    assert len(list(tokens_out_of_order(holds(("x", 5, 0, 1, 2), second)))) == 1


@pytest.mark.parametrize("usage, found", [
    (lambda i: Usage(1000 + 500 * min(i, 5) + 900 * (i % 4), 15 + i % 7), []),
    (lambda i: Usage(1000 + 20 * i, 15), ["memory"]),
    (lambda i: Usage(1000, 15 + i // 3), ["descriptors"]),
])
def test_a_leak_is_told_from_warming_up_and_from_noise(usage, found):
    assert [line.split(":")[0] for line in growth(list(map(usage, range(30))))] == found


@pytest.mark.skipif(bool(obstacle()) or SANITIZED, reason=obstacle() or "once is enough")
def test_a_moment_of_the_soak_test():
    result = subprocess.run(
        [sys.executable, ROOT / "tests/soak/soak.py", "--minutes=0.05", "--mutex=central",
         "--seed=1"], env={**os.environ, "PYTHONPATH": str(ROOT / "tests" / "system")},
        capture_output=True, text=True)
    assert result.returncode == 0 and "No check failed" in result.stdout, result
