"""Shows that the checks can fail: takes each rule in rules.txt out of a scratch copy of the source,
and looks for a scenario, a seed or a test that fails without it and passes with it."""
import argparse
import dataclasses
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).resolve().parents[2]
COPY = ROOT / "build-mutate" / "source"
BUILD = ROOT / "build-mutate" / "build"


@dataclasses.dataclass
class Edit:
    path: str
    old: str
    new: str = ""

    def apply(self, text: str) -> str:
        """Line breaks and indentation need not match."""
        pattern = r"\s+".join(map(re.escape, self.old.split()))
        changed, count = re.subn(pattern, lambda _: self.new, text)
        if count != 1:
            sys.exit(f"rules.txt is out of date: {self.path} has '{self.old}' {count} times")
        return changed


@dataclasses.dataclass
class Rule:
    name: str
    edits: list[Edit] = dataclasses.field(default_factory=list)
    test: str = ""

    def mutated_files(self) -> dict[str, str]:
        files: dict[str, str] = {}
        for edit in self.edits:
            files[edit.path] = edit.apply(files.get(edit.path) or (ROOT / edit.path).read_text())
        return files


def read_rules() -> list[Rule]:
    rules: list[Rule] = []
    path = ""
    for line in (pathlib.Path(__file__).parent / "rules.txt").read_text().splitlines():
        word, _, rest = line.strip().partition(" ")
        if word == "rule":
            rules.append(Rule(rest.partition(":")[0]))
        elif word == "in":
            path = f"src/{rest}"
        elif word == "-":
            rules[-1].edits.append(Edit(path, rest))
        elif word == "+":
            rules[-1].edits[-1].new = rest
        elif word == "test":
            rules[-1].test = rest
        elif word not in ("", "#"):
            sys.exit(f"rules.txt: expected rule, in, -, + or test, not '{line}'")
    return rules


def lay_out(mutated: dict[str, str]) -> None:
    """Makes the copy the source, but for these files. Writes only what differs, to build less."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    wanted = {COPY / name: name for name in names if (ROOT / name).exists()}
    for path in COPY.rglob("*"):
        if path.is_file() and path not in wanted:
            path.unlink()
    for path, name in wanted.items():
        data = mutated[name].encode() if name in mutated else (ROOT / name).read_bytes()
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def build(mutated: dict[str, str], targets: list[str], into: pathlib.Path) -> None:
    lay_out(mutated)
    configure = ["cmake", "-S", str(COPY), "-B", str(BUILD), "-G", "Ninja", "-DBATON_TESTS=ON",
                 "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-O1"]
    steps = [] if (BUILD / "build.ninja").exists() else [configure]
    for step in [*steps, ["ninja", "-C", str(BUILD), *targets]]:
        done = subprocess.run(step, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"the copy does not build:\n{done.stdout}{done.stderr}")
    into.mkdir(exist_ok=True)
    for target in targets:
        shutil.copy(BUILD / target, into)


def unit_tests(rules: list[Rule]) -> list[str]:
    return sorted({rule.test for rule in rules if rule.test and "::" not in rule.test})


def complaint(programs: pathlib.Path, check: str) -> str | None:
    """Runs a unit test, a system test or a baton command. Returns None if it passes."""
    program, *args = check.split()
    command = ([sys.executable, "-m", "pytest", "-x", f"tests/system/{check}"] if "::" in check
               else [str(programs / program), *args])
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace",
                          env={**os.environ, "BATON": str(programs / "baton")})
    reason = r"(?:\.txt(?::\d+)?:|fails\.|FAILED  \]|\nE +) ([a-zA-Z].{,90})"
    found = re.search(reason, done.stderr + done.stdout)
    return None if done.returncode == 0 else found[1] if found else "it fails"


def checks_for(rule: Rule, programs: pathlib.Path, seeds: int) -> Iterator[str]:
    if rule.test:
        yield rule.test
        return
    for path in sorted(ROOT.glob("*/scenarios/*.txt")):
        yield f"baton sim run -q {path.relative_to(ROOT)}"
    search = [str(programs / "baton"), "sim", "search", "--json", "--seeds", str(seeds)]
    for failure in json.loads(subprocess.run(search, capture_output=True).stdout)["failures"]:
        yield failure["replay"]


def catch(rule: Rule, original: pathlib.Path, seeds: int) -> str | None:
    mutant = BUILD.parent / "mutant"
    build(rule.mutated_files(), unit_tests([rule]) or ["baton"], mutant)
    for check in checks_for(rule, mutant, seeds):
        if why := complaint(mutant, check):
            if unmutated := complaint(original, check):
                sys.exit(f"'{check}' fails with every rule in place: {unmutated}")
            return f"{check}: {why}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run mutate", description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help="default: all")
    parser.add_argument("--seeds", type=int, default=5000, help="to search for each rule, at most")
    parser.add_argument("--list", action="store_true", help="only name the rules")
    args = parser.parse_args()
    rules = [rule for rule in read_rules() if rule.name in args.rules or not args.rules]
    if unknown := set(args.rules) - {rule.name for rule in rules}:
        parser.error(f"no such rule: {', '.join(sorted(unknown))}")
    for rule in rules:
        rule.mutated_files()  # An edit that no longer fits should not wait for its turn to say so.
    if args.list:
        print("\n".join(rule.name for rule in rules))
        return 0

    original = BUILD.parent / "original"
    build({}, ["baton", *unit_tests(rules)], original)
    caught = 0
    for rule in rules:
        found = catch(rule, original, args.seeds)
        caught += found is not None
        print(f"{rule.name:24} {found or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(rules)} caught.")
    return 0 if caught == len(rules) else 1


if __name__ == "__main__":
    sys.exit(main())
