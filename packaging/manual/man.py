"""A command's --help as a man page."""
import re

from helptext import ROW, Command, rows


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("^", r"\(ha")
    return re.sub(r"^\.", r"\\&.", text.replace("~", r"\(ti"), flags=re.MULTILINE)


def verbatim(text: str) -> list[str]:
    return [".nf", escape(text), ".fi"]


def prose_and_table(paragraph: str) -> list[str]:
    prose = ROW.sub("", paragraph).strip()
    lines = [".PP", escape(prose)] if prose else []
    for term, meaning in rows(paragraph):
        lines += [".TP", rf"\fB{escape(term)}\fR", escape(meaning) or r"\&"]
    return lines


def sections(command: Command) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {title: [] for title in (
        "SYNOPSIS", "DESCRIPTION", "COMMANDS", "OPTIONS", "EXIT STATUS", "EXAMPLES")}
    title = "DESCRIPTION"
    for paragraph in command.paragraphs:
        head, _, rest = paragraph.partition("\n")
        terms = [term for term, _ in rows(paragraph)]
        if head.startswith("Usage: "):
            found["SYNOPSIS"] += verbatim(re.sub(r"^.{7}", "", paragraph, flags=re.MULTILINE))
        elif head.startswith("Example"):
            found["EXAMPLES"] += verbatim(re.sub(r"^  ", "", rest, flags=re.MULTILINE))
        elif head.startswith("Exit"):
            found["EXIT STATUS"] += prose_and_table(paragraph.removeprefix("Exit status: "))
        elif command.children and command.children[0].words[-1] in terms:
            for child in command.children:
                found["COMMANDS"] += [".TP", reference(child), escape(child.summary)]
        elif terms and not any("  " in line.strip() or line.lstrip().startswith("-")
                               for line in paragraph.splitlines()):
            found[title] += [".PP", *verbatim(paragraph)]
        else:
            title = "OPTIONS" if terms and terms[0].startswith("-") else title
            found[title] += prose_and_table(paragraph)
    return found


def reference(command: Command) -> str:
    return rf"\fB{escape('-'.join(command.words))}\fR(1)"


def page(command: Command, root: Command, version: str) -> str:
    name = "-".join(command.words)
    lines = [f'.TH {name.upper()} 1 "" "{version}"', ".nh", ".ad l",
             ".SH NAME", rf"{escape(name)} \- {escape(command.summary)}"]
    for title, body in sections(command).items():
        if body:
            lines += [f".SH {title}", *body[body[0] == ".PP":]]
    lines += [".SH SEE ALSO", *([] if command is root else [reference(root) + "."]),
              "The manual is in /usr/share/doc/baton/docs, or under the prefix that baton has."]
    return "\n".join(lines) + "\n"
