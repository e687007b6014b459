"""The shape of the code: dependencies point one way, and protocol code touches no system."""
import pathlib
import re
import subprocess

import pytest

from harness import BATON, ROOT

# The daemon and the simulator drive these same files.
PROTOCOL = ["base", "wire", "cluster", "ledger", "lock", "time", "gnss", "node", "sim"]

# Everything outside baton that they may call: functions of their arguments and nothing else.
PURE = re.compile(r"""
    (aligned_|c|m|re)alloc(array)?|free|qsort|bsearch|explicit_bzero|v?snprintf|l{0,2}abs
  | mem\w+|str(n?(case)?cmp|n?len|r?chr|c?spn|str|pbrk|sep|n?dup|to(d|u?ll?)|[fp]time)
  | gmtime_r|timegm|to(upper|lower)|__ctype_\w+|__errno_location
  | (a?(sin|cos|tan)|atan2|sincos|sqrt|hypot|pow|exp|ldexp|log(2|10)?|erfc|fabs)f?
  | (floor|ceil|l{0,2}round|fmin|fmax|fmod|remainder)f?
  | (raft|json|nettle)_\w+|XXH\w+
  | __(asan|ubsan|sanitizer|stack_chk|popcount|cpu)\w+|_GLOBAL_OFFSET_TABLE_
""", re.VERBOSE)
FAILED_ASSERTION = {"abort", "fprintf", "stderr"}


def declared_uses():
    """For each folder of src/, the folders that CMakeLists.txt lets it use, itself included."""
    uses = {}
    for name, rest in re.findall(r"^baton_folder\((\w+)([^)]*)\)",
                                 (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE):
        # A folder may name only those before it, so there can be no cycle.
        uses[name] = {name}.union(*(uses[used] for used in re.findall(r"baton_(\w+)", rest)))
    return uses


def symbols(folder, option):
    library = pathlib.Path(BATON).parent / f"libbaton_{folder}.a"
    listing = subprocess.run(["nm", "--just-symbols", option, library], check=True,
                             capture_output=True, text=True).stdout
    return set(listing.split())


def test_a_folder_includes_only_what_it_declares():
    uses = declared_uses()
    assert {path.name for path in (ROOT / "src").iterdir()} == {*uses, "cli"}
    strays = [f"{path.relative_to(ROOT)} includes {used}/"
              for folder in uses for path in (ROOT / "src" / folder).rglob("*.[ch]")
              for used in re.findall(r'^#include "([\w.]+)/', path.read_text(), re.MULTILINE)
              if used not in uses[folder]]
    assert strays == []


@pytest.mark.parametrize("folder", PROTOCOL)
def test_protocol_code_calls_no_socket_file_or_clock(folder):
    uses = declared_uses()[folder]
    ours = set().union(*(symbols(used, "--defined-only") for used in uses))
    outside = {name for used in uses for name in symbols(used, "--undefined-only")
               if name not in ours and not PURE.fullmatch(name)
               and not (used == "base" and name in FAILED_ASSERTION)}
    assert outside == set()
