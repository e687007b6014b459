import re

from harness import baton


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\w+) ", baton("--help").stdout, re.MULTILINE)
    assert "version" in commands
    for command in set(commands) - {"version"}:
        result = baton(command, "--help")
        assert result.returncode == 0
        assert f"baton {command}" in result.stdout
        assert baton("help", command).stdout == result.stdout


def test_an_unknown_command_is_named_safely():
    result = baton("lo\x1bck")
    assert result.returncode == 64
    assert "no command 'lo\\x1bck'" in result.stderr


def test_an_option_before_the_command_is_explained():
    result = baton("--servers", "a", "status")
    assert result.returncode == 64 and "'--servers' go after it" in result.stderr
