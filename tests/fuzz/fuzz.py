"""Runs the fuzz targets, one after another. See docs/testing.md."""
import argparse
import os
import pathlib
import re
import resource
import subprocess
import sys
import tempfile

import seeds

HERE = pathlib.Path(__file__).resolve().parent
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))

# Inputs in all, the seeds included.
BRIEF_RUNS = {"peer": 500, "resp": 1000, "rinex": 200, "scenario": 300, "store": 1500}
BRIEF_RUNS_OTHERWISE = 3000
# These touch so much code that libFuzzer's default schedule would take a third of their time.
WHOLE_NODES = {"peer", "resp", "scenario", "store"}
STACK_TRACES = {"ASAN_OPTIONS": "allow_addr2line=1", "UBSAN_OPTIONS": "print_stacktrace=1"}
LONGEST_INPUT = {"rinex": 32768, "resp": 20000, "peer": 1024, "store": 4096}


def plant(program, target, corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    subprocess.run([program, f"--seeds={corpus}"], check=True)
    for number, text in enumerate(seeds.MAKERS.get(target, list)()):
        (corpus / f"text-{number:04}").write_bytes(text.encode())


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(programs, target, corpus, limits):
    """Returns whether it found nothing."""
    program, log = programs / f"fuzz_{target}", programs / f"{target}.log"
    plant(program, target, corpus)
    before = processor_seconds()
    with open(log, "w") as output:
        status = subprocess.run(
            [program, *limits, *["-entropic=0"] * (target in WHOLE_NODES),
             f"-max_len={LONGEST_INPUT.get(target, 4096)}", "-timeout=300",
             "-malloc_limit_mb=256", "-close_fd_mask=3", "-print_final_stats=1",
             f"-artifact_prefix={programs}/{target}-", corpus],
            stdout=output, stderr=output, env={**STACK_TRACES, **os.environ}).returncode
    text = log.read_text(errors="replace")
    if status != 0:
        report = re.split(r"(?m)^#\d+\t.*$", text)[-1]
        print(f"{target} failed; from {log}:\n{report}", flush=True)
        return False
    runs, edges = re.search(r"#(\d+)\tDONE +cov: (\d+)", text).groups()
    print(f"{target:10}{int(runs):12,} inputs{int(edges):8,} edges"
          f"{processor_seconds() - before:8.1f} s of CPU", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="./run fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET",
                        help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--brief", action="store_true",
                        help="instead, a few inputs from a fixed seed, as in ./run test")
    parser.add_argument("--programs", type=pathlib.Path, metavar="DIR",
                        default=HERE.parents[1] / "build-fuzz" / "tests" / "fuzz",
                        help="where the targets are; logs, corpora and failing inputs go there too")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; there are {', '.join(TARGETS)}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")

    programs, passed = options.programs.resolve(), True
    with tempfile.TemporaryDirectory() as scratch:
        corpora = pathlib.Path(scratch) if options.brief else programs / "corpus"
        for target in options.targets or TARGETS:
            brief = ["-seed=1", f"-runs={BRIEF_RUNS.get(target, BRIEF_RUNS_OTHERWISE)}"]
            limits = brief if options.brief else [f"-max_total_time={options.seconds}"]
            passed &= fuzz(programs, target, corpora / target, limits)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
