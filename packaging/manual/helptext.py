"""Reads the tree of commands, with their options, out of baton's --help."""
import dataclasses
import re
import subprocess
from collections.abc import Iterator

# A row of a table: a term, then its meaning, on this line or on more deeply indented ones.
ROW = re.compile(r"^ {2,6}(\S.*)((?:\n {8,}\S.*)*)", re.MULTILINE)
FLAG = r"--?\w[\w-]*(?: (?:[A-Z]|\w+\|)[^ ]*?)?"
FLAGS = re.compile(rf"((?:{FLAG}, )*{FLAG})(?:\s+|$)(.*)", re.DOTALL)


@dataclasses.dataclass
class Option:
    flags: list[str]
    value: str  # Such as FILE or yes|no. Empty if it takes none.
    meaning: str

    @property
    def choices(self) -> list[str]:
        return self.value.split("|") if "|" in self.value else []


@dataclasses.dataclass
class Command:
    words: list[str]  # Such as baton, time, wait.
    summary: str
    paragraphs: list[str]
    options: list[Option]
    children: list["Command"]

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def usage(self) -> str:
        return next(text for text in self.paragraphs if text.startswith("Usage: "))

    @property
    def verbs(self) -> list[str]:
        """Words that only its usage lines give, as in `baton members [OPTIONS] add`."""
        return re.findall(r"\[OPTIONS\] ([a-z]+)\b", self.usage)

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()


def rows(paragraph: str) -> list[tuple[str, str]]:
    table = []
    for first, more in ROW.findall(paragraph):
        flags = FLAGS.fullmatch(first)
        term, meaning = flags.groups() if flags else first.partition("  ")[::2]
        table.append((term, " ".join((meaning + more).split())))
    return table


def options(paragraph: str) -> Iterator[Option]:
    """`-w, --wait T` is one option, and `--since, --until T` is two."""
    for term, meaning in rows(paragraph):
        if term.startswith("-"):
            value = term.split(", ")[-1].partition(" ")[2]
            flags = re.findall(r"(?:^|, )(-[\w-]+)", term)
            short = [flag for flag in flags if not flag.startswith("--")]
            for flag in flags[len(short):]:
                yield Option([*short, flag], value, meaning)


def read(program: list[str], words: list[str], summary: str = "") -> Command:
    text = subprocess.check_output([*program, *words[1:], "--help"], text=True)
    paragraphs = text.strip("\n").split("\n\n")
    command = Command(words, summary, paragraphs, [], [])
    if "Usage: " not in text:  # `baton version` has no help.
        command.paragraphs = [f"Usage: {command.name}"]
    for paragraph in paragraphs:
        if not paragraph.startswith(("Usage: ", "Example")):
            command.options += options(paragraph)
        if f"{command.name} COMMAND" in text and paragraph.startswith(("  ", "Commands")):
            command.children += [read(program, [*words, term], meaning)
                                 for term, meaning in rows(paragraph) if term.isalpha()]
    for child in command.children:
        if child.summary.endswith("(the default)"):
            command.options += child.options
    return command
