"""Runs real nodes and clients under faults, with each mutex algorithm in turn."""
import argparse
import collections
import contextlib
import itertools
import os
import pathlib
import random
import shutil
import sys
import tempfile
import time

import faults
import verdict
from namespaces import obstacle
from stage import Stage

ELECTIONS = {"central": "bully", "ricart-agrawala": "ring", "token-ring": "bully", "voting": "ring"}


def strike(stage, seconds, diary):
    """Returns how often each fault struck, and the veteran's usage after each."""
    counts, samples, end = collections.Counter(), [], time.monotonic() + seconds
    stage.await_calm()
    while time.monotonic() < end:
        for fault in stage.random.sample(faults.FAULTS, len(faults.FAULTS)):
            if time.monotonic() < end:
                print(f"{time.monotonic():.3f} {time.strftime('%T', time.gmtime())}",
                      fault.__name__, file=diary, flush=True)
                fault(stage)
                stage.await_calm()
                counts[fault.__name__] += 1
                samples.append(stage.usage())
                print(f"    then {samples[-1]}", file=diary, flush=True)
    faults.kill_majority(stage, spare_veteran=False)
    stage.await_calm()
    return counts, samples


def summarise(stage, counts):
    gap, what = max(stage.gaps, default=(0, "at all"))
    print(f"  {len(stage.holds()):,} grants under {counts.total()} faults:",
          ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    print(f"  longest wait for a grant while a majority worked: {gap:.1f} s, {what}")


def judge_usage(samples):
    if len(samples) < verdict.SAMPLES_NEEDED:
        print("  too short to judge memory and descriptors")
        return []
    third = len(samples) // 3
    for which, part in ("first", samples[:third]), ("last", samples[-third:]):
        memory_kib, descriptors = zip(*part)
        print(f"  node a in the {which} third: {min(memory_kib):,} to {max(memory_kib):,} KiB, "
              f"{min(descriptors)} to {max(descriptors)} descriptors")
    return verdict.growth(samples)


def soak(directory, mutex, seconds, seed):
    """Returns what went wrong."""
    directory.mkdir()
    stage = Stage(directory, mutex, ELECTIONS[mutex], random.Random(f"{seed} {mutex}"))
    wrong = []
    try:
        with contextlib.closing(stage), open(directory / "faults.log", "w") as diary:
            stage.open()
            counts, samples = strike(stage, seconds, diary)
        summarise(stage, counts)
        wrong += judge_usage(samples)
    except AssertionError as error:
        wrong.append(f"progress: {str(error)[-2000:]}")
    for check in verdict.overlaps, verdict.tokens_out_of_order:
        wrong += itertools.islice(check(stage.holds()), 5)
    return wrong + stage.complaints


def main():
    parser = argparse.ArgumentParser(prog="./run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="in all (default: 20)")
    parser.add_argument("--mutex", choices=ELECTIONS, action="append", help="only this algorithm")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="chooses the faults, though not how they fall in time")
    options = parser.parse_args()
    if not options.minutes > 0:
        parser.error("--minutes must be above 0")
    if obstacle():
        sys.exit(f"./run soak: {obstacle()}")
    if os.getpid() != 1:  # So that no process or mount outlives this one, however it ends.
        os.execvp("unshare", ["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable,
                              "-u", *sys.argv])

    directory = pathlib.Path(tempfile.mkdtemp(prefix="baton-soak-"))
    mutexes, passed = dict.fromkeys(options.mutex or ELECTIONS), True
    print(f"Seed {options.seed}. The logs are in {directory}, and are kept if a check fails.")
    for mutex in mutexes:
        print(f"{mutex}, {ELECTIONS[mutex]}")
        seconds = options.minutes * 60 / len(mutexes)
        for line in soak(directory / mutex, mutex, seconds, options.seed):
            print(f"  FAILED {line}")
            passed = False
    if passed:
        shutil.rmtree(directory)
        print("No check failed.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
