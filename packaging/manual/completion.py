"""Completion for bash, zsh and fish."""
import pathlib
import re
import shlex

from helptext import Command, Option

PATHS = ("FILE", "DIR")


def wraps(command: Command) -> bool:
    """Whether a name and then another program's command line follow the options."""
    return "NAME [--] COMMAND" in command.usage


def takes_files(command: Command) -> bool:
    return bool(re.search(r"\b(FILE|OBS)\b", re.sub(r"--[\w-]+ FILE", "", command.usage)))


def next_words(command: Command) -> dict[str, str]:
    return {**{verb: verb for verb in command.verbs},
            **{child.words[-1]: child.summary for child in command.children}}


def bash(root: Command) -> str:
    def kind(option: Option) -> str:
        return " ".join(option.choices) or (option.value if option.value in PATHS else "ANY")

    cases = []
    for command in root.walk():
        flags = [flag for option in command.options for flag in option.flags]
        values = [f"[{flag}]={shlex.quote(kind(option))}"
                  for option in command.options if option.value for flag in option.flags]
        operands = "COMMAND" if wraps(command) else "FILE" if takes_files(command) else "ANY"
        cases.append(f"    '{command.name}') operands='{' '.join(next_words(command)) or operands}'"
                     f" flags='{' '.join([*flags, '--help'])}' values=({' '.join(values)}) ;;")
    script = pathlib.Path(__file__).with_name("baton.bash.in").read_text()
    return script.replace("@CASES@", "\n".join(cases))


def zsh_option(option: Option) -> list[str]:
    meaning = re.sub(r"([][\\])", r"\\\1", option.meaning)
    action = {"FILE": "_files", "DIR": "_files -/"}.get(option.value, " ")
    action = f"({' '.join(option.choices)})" if option.choices else action
    value = ":" + option.value.replace(":", r"\:") + f":{action}" if option.value else ""
    equals = "=" if option.value else ""
    return [f"*{flag}{equals if flag.startswith('--') else ''}[{meaning}]{value}"
            for flag in option.flags]


def zsh(root: Command) -> str:
    lines = ["""#compdef baton
_baton_wrapped() {
  shift words; (( CURRENT-- ))
  if (( CURRENT > 1 )) && [[ $words[1] == -- ]]; then shift words; (( CURRENT-- )); fi
  (( CURRENT > 0 )) && _normal
}"""]
    for command in root.walk():
        function = "_" + "_".join(["baton_command", *command.words[1:]])
        specs = ["--help[show the options]", *(s for o in command.options for s in zsh_option(o))]
        if words := next_words(command):
            described = " ".join(f'{word}\\:"{summary}"' for word, summary in words.items())
            specs += [f"1:command:(({described}))", "*::argument:->rest"]
        elif wraps(command):
            specs += ["1:name:()", "*::command:_baton_wrapped"]
        elif takes_files(command):
            specs.append("*:file:_files")
        lines += [f"{function}() {{", "  local state state_descr line context",
                  "  local -A opt_args",
                  "  _arguments " + " \\\n    ".join(map(shlex.quote, specs)) + " && return",
                  f'  [[ $state == rest ]] && _call_function - "{function}_$line[1]"', "}"]
    return "\n".join([*lines, '_baton_command "$@"']) + "\n"


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def fish(root: Command) -> str:
    names = " ".join(fish_quote(command.name) for command in root.walk())
    lines = [f"""function __baton_is
    set -l name baton
    for word in (commandline -opc)[2..]
        contains -- "$name $word" {names}; or break
        set name "$name $word"
    end
    test "$name" = "baton $argv" -o "$name$argv" = baton
end
complete -c baton -f -l help -d 'show the options'
complete -c baton -f"""]
    for command in root.walk():
        start = f"complete -c baton -n '{' '.join(['__baton_is', *command.words[1:]])}'"
        lines += [f"{start} -a {word} -d {fish_quote(summary)}"
                  for word, summary in next_words(command).items()]
        if wraps(command) or takes_files(command):
            lines.append(f"{start} -F")
        for option in command.options:
            flags = " ".join(f"-l {flag[2:]}" if flag.startswith("--") else f"-s {flag[1]}"
                             for flag in option.flags)
            value = ("-rF" if option.value in PATHS else
                     f"-xa '{' '.join(option.choices)}'" if option.value else "")
            lines.append(f"{start} {flags} {value} -d {fish_quote(option.meaning)}")
    return "\n".join(lines) + "\n"
