"""Writes the man pages, the shell completion and the commented config, from baton's --help.

Usage: generate.py DIRECTORY [EMULATOR...] PROGRAM"""
import gzip
import pathlib
import re
import subprocess
import sys

import completion
import helptext
import man

NOT_KEYS = ("config", "check", "explicit")


def config(serve: helptext.Command) -> str:
    text = pathlib.Path(__file__).with_name("baton.conf.in").read_text()
    for option in serve.options:
        key = option.flags[-1].removeprefix("--")
        if key not in NOT_KEYS and not re.search(f"^#?{key} =", text, re.MULTILINE):
            text += f"\n# {option.meaning}\n#{key} = {option.value}\n"
    return text


def main(directory: str, *program: str) -> None:
    root = helptext.read([*program], ["baton"])
    root.summary = root.paragraphs[0].removeprefix("baton: ").rstrip(".")
    version = subprocess.check_output([*program, "version"], text=True).strip()
    commands = {"-".join(command.words): command for command in root.walk()}
    files = {f"man/man1/{name}.1.gz": gzip.compress(man.page(command, root, version).encode(),
                                                    mtime=0)
             for name, command in commands.items()}
    files["bash-completion/completions/baton"] = completion.bash(root).encode()
    files["zsh/vendor-completions/_baton"] = completion.zsh(root).encode()
    files["fish/vendor_completions.d/baton.fish"] = completion.fish(root).encode()
    files["baton/baton.conf"] = config(commands["baton-serve"]).encode()
    for name, content in files.items():
        path = pathlib.Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
