"""Runs the shell commands of the documents against a real cluster.

- A document's `sh` blocks run in order as one `bash -e` script, in an empty folder, with `baton`
  on the PATH and BATON_SERVERS naming three new nodes.
- A block after a line `<!-- not run -->` is left out.
- `./NAME.sh` stands for a script of the reader's, and succeeds at once.
- A `text` block that follows an `sh` block, with nothing between, has lines that it must print, in
  that order, on either stream. Spacing, durations, the host `web1`, and numbers that do not
  follow "exit " may differ.
"""
import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest

from harness import BATON, ROOT

DOCUMENTS = ["README.md", "docs/guide.md", "docs/security.md", "docs/algorithms.md",
             "docs/time.md"]

EXAMPLE = re.compile(r"^(<!-- not run -->\n+)?```sh\n(.*?)^```\n(?:\n*```text\n(.*?)^```\n)?",
                     re.MULTILINE | re.DOTALL)
NEXT_BLOCK = "--- next block ---"


def outline(text):
    text = re.sub(rf"\b{re.escape(socket.gethostname())}\b", "web1", text)
    text = re.sub(r"(?<!exit )\b\d[\d.]*(?:ns|us|ms|s|m|h)?\b", "N", text)
    return [" ".join(line.split()) for line in text.splitlines()]


def run_script(script, directory, env):
    """Returns its exit status and all that it printed."""
    programs, log = directory / "bin", directory / "log"
    programs.mkdir()
    (programs / "baton").symlink_to(BATON)
    for name in set(re.findall(r"\./([\w-]+\.sh)\b", script)):
        (directory / name).write_text("#!/bin/sh\n")
        (directory / name).chmod(0o755)
    with open(log, "ab") as output:
        shell = subprocess.Popen(["bash", "-ec", script], cwd=directory, start_new_session=True,
                                 env={**env, "PATH": f"{programs}:{env['PATH']}"},
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    with contextlib.suppress(subprocess.TimeoutExpired):
        shell.wait(timeout=60)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    return shell.wait(), log.read_text()


def check(markdown, directory, env):
    examples = [(code, shown) for skip, code, shown in EXAMPLE.findall(markdown) if not skip]
    assert examples
    script = "".join(f"{code}echo '{NEXT_BLOCK}'\n" for code, _ in examples)
    status, output = run_script(script, directory, env)
    *outputs, rest = output.split(NEXT_BLOCK + "\n")
    assert len(outputs) == len(examples), f"{examples[len(outputs)][0]}exit {status}:\n{rest}"
    assert "Sanitizer" not in output and "runtime error" not in output, output
    for (code, shown), printed in zip(examples, outputs):
        lines = iter(outline(printed))
        for line in outline(shown):
            assert line in lines, f"{code}did not print {line!r}, but:\n{printed}"


@pytest.mark.parametrize("document", DOCUMENTS)
def test_the_commands_work_as_shown(cluster, tmp_path, document):
    check((ROOT / document).read_text(), tmp_path, cluster.env)


@pytest.mark.parametrize("markdown, complaint", [
    ("```sh\ntrue\n```\n```sh\nbaton lokc\ntrue\n```\n", "exit 64"),
    ("```sh\necho one; echo two\n```\n\n```text\ntwo\none\n```\n", "did not print 'one'"),
], ids=["a command fails", "the output differs"])
def test_a_wrong_document_is_caught(tmp_path, markdown, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(markdown, tmp_path, os.environ)
