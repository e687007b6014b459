"""The three ways to get baton, each used outside the checkout, and the files that come with it."""
import functools
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import BATON, ROOT, SANITIZED, baton

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized build is not for installing")

BUILD = pathlib.Path(BATON).parent
SHARE = BUILD / "manual" / "share"
STEP = r"step 1 with token \d+\n"
CROSSING = r"\d+ r has the corridor\n\d+ r has crossed\n"


def shell(script, directory, env=os.environ, prefix=()):
    done = subprocess.run([*prefix, "bash", "-euo", "pipefail", "-c", script], cwd=directory,
                          env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_prefix_serves_pkg_config_and_cmake_after_a_move(single, tmp_path):
    printed = shell(f"""
        cmake --install {BUILD} --prefix first >&2
        mv first prefix
        examples=$PWD/prefix/share/doc/baton/examples/c
        export PKG_CONFIG_PATH=$(dirname $(find $PWD/prefix -name baton.pc))
        flags=$(pkg-config --static --cflags --libs baton)
        cc $examples/lock.c ${{flags/-lbaton/-l:libbaton.a}} -o lock
        cmake -S $examples -B out -G Ninja -DCMAKE_PREFIX_PATH=$PWD/prefix >&2
        cmake --build out >&2
        sed -n '/^```c$/,/^```$/{{/```/!p}}' prefix/share/doc/baton/docs/library.md >first.c
        cc -Wall -Wextra -Werror first.c $(pkg-config --cflags --libs baton)
        LD_LIBRARY_PATH=$(pkg-config --variable=libdir baton) ./a.out
        prefix/bin/baton lock outer -c './lock x 1 && out/lock x 1 && out/robot r 1'
    """, tmp_path, single.env)
    assert re.fullmatch(r"working with token \d+\n" + STEP + STEP + CROSSING, printed)


def test_fetch_content_builds_from_a_git_url(single, tmp_path):
    origin = tmp_path / "origin"
    for name in "src", "include", "cmake":
        shutil.copytree(ROOT / name, origin / name)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    shutil.copytree(ROOT / "examples" / "c", tmp_path / "app")
    printed = shell(f"""
        git -C origin init -q -b main
        git -C origin add .
        git -C origin -c user.name=test -c user.email=test@localhost commit -qm 'The sources'
        cmake -S app -B out -G Ninja -DBATON_GIT=file://{origin} >&2
        cmake --build out >&2
        out/lock x 1
        out/robot r 1
    """, tmp_path, single.env)
    assert re.fullmatch(STEP + CROSSING, printed)


@functools.cache
def obstacle():
    trial = subprocess.run(["unshare", "--mount", "--net", "--pid", "--fork", "true"],
                           capture_output=True, text=True)
    return f"namespaces need root: {trial.stderr.strip()}" if trial.returncode else None


def test_the_deb_installs_waits_to_be_configured_serves_and_goes(tmp_path):
    if obstacle():
        pytest.skip(obstacle())
    shell(f"cpack --config {BUILD}/CPackConfig.cmake -B .", tmp_path)
    alone = ["unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"]
    script = pathlib.Path(__file__).with_name("deb_trial.sh").read_text()
    printed = shell(script, tmp_path, {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, alone)
    assert re.fullmatch(STEP, printed)


@functools.cache
def commands(*words):
    """Each command, with the long options that its help names before the examples."""
    text = baton(*words, "--help").stdout
    found = {words: set(re.findall(r"(?:^ {2,6}|^ {2,6}-\S+(?: [A-Z]+)?, )(--[\w-]+)",
                                   text.partition("\nExample")[0].partition("\n\n")[2], re.M))}
    if f"{' '.join(['baton', *words])} COMMAND" in text:
        for word in re.findall(r"^  ([a-z]+)  +\w", text, re.M):
            found.update(commands(*words, word))
    return found


def test_each_command_has_a_man_page_with_all_of_its_help():
    assert len(commands()) > 30
    for words in commands().keys() - {(), ("version",)}:
        page = SHARE / "man" / "man1" / ("-".join(["baton", *words]) + ".1.gz")
        done = subprocess.run(["man", "--warnings", "-l", page], capture_output=True, text=True,
                              env={**os.environ, "MANWIDTH": "120"})
        assert done.stderr == ""
        text = re.sub(r"^(Usage:|Exit status:|Examples?:|Commands.*|'baton .* gives .*)", "",
                      baton(*words, "--help").stdout, flags=re.M)
        assert set(text.split()) - set(done.stdout.split()) <= {
            word for *parent, word in filter(None, commands()) if tuple(parent) == words}


def complete_in_bash(lines, directory):
    # Bash itself would also split the line at each = and :.
    script = f"""
        . /usr/share/bash-completion/bash_completion; . {SHARE}/bash-completion/completions/baton
        for COMP_LINE; do
            COMP_POINT=${{#COMP_LINE}} COMPREPLY=()
            read -ra COMP_WORDS <<<"$(sed 's/[=:]/ & /g' <<<"$COMP_LINE")"
            [[ $COMP_LINE != *' ' ]] || COMP_WORDS+=('')
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _baton baton
            echo "${{COMPREPLY[@]}}"
        done"""
    return subprocess.check_output(["bash", "-c", script, "-", *lines], cwd=directory, text=True)


def complete_in_fish(lines, directory):
    script = f"""source {SHARE}/fish/vendor_completions.d/baton.fish
                 for line in $argv; echo (complete -C $line | cut -f 1); end"""
    return subprocess.check_output(["fish", "--no-config", "-c", script, *lines], cwd=directory,
                                   text=True, env={**os.environ, "HOME": directory})


def complete_in_zsh(lines, directory):
    # Only its line editor completes, so another zsh types the lines. What Tab leaves is reported.
    script = rf"""
        zmodload zsh/zpty; zpty z zsh -fi
        zpty -w z 'fpath+={SHARE}/zsh/vendor-completions; autoload compinit; compinit -uD'
        zpty -w z 'tell() {{ print "\n<<${{${{=BUFFER}}[-1]}}>>"; BUFFER= }}; zle -N tell'
        zpty -w z 'bindkey ^T tell; print RE""ADY'; zpty -r z out '*READY*'
        for line; do
            zpty -wn z "$line"$'\t\C-t'; zpty -r z out '*<<*>>*'
            print -r -- ${{${{out##*<<}}%%>>*}}
        done"""
    return subprocess.check_output(["zsh", "-fc", script, "-", *lines], cwd=directory, text=True,
                                   timeout=60)


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completion(complete, tmp_path):
    (tmp_path / "site.conf").touch()
    cases = {"baton el": "elect", "baton time so": "sources", "baton members rem": "remove",
             "baton lock --nonb": "--nonblock", "baton sim search --fail": "--failures",
             "baton serve --config si": "site.conf", "baton gnss nmea si": "site.conf",
             "baton serve --steer-system-clock y": "yes", "baton trace --fo": "--for"}
    if complete is not complete_in_fish:
        cases["baton lock -w 1s --servers a:1 x -- dpkg-quer"] = "dpkg-query"
        cases["baton elect x dpkg-quer"] = "dpkg-query"
    answers = [{word.rstrip("=") for word in line.split()}
               for line in complete(cases, tmp_path).splitlines()]
    assert answers == [{word} for word in cases.values()]


def test_every_option_is_completed(tmp_path):
    lines = [" ".join(["baton", *words, "--"]) for words in commands()]
    offers = complete_in_bash(lines, tmp_path).splitlines()
    assert len(offers) == len(lines)
    for options, offered in zip(commands().values(), offers):
        assert options <= set(offered.split())


def test_the_commented_config_names_every_key_and_starts_nothing(tmp_path):
    config = SHARE / "baton" / "baton.conf"
    keys = {f"--{key}" for key in re.findall(r"^#?([\w-]+) = ", config.read_text(), re.M)}
    assert keys == commands()["serve",] - {"--config", "--check", "--explicit"}
    check = ["serve", "--check", "--explicit"]
    for settings, missing in (["--config", config], "'node' or 'join'"), (
            ["--name=a", "--node=a=127.0.0.1:1"], "'data'"):
        result = baton(*check, *settings)
        assert result.returncode == 78 and missing in result.stderr
    assert baton(*check, "--data", tmp_path, "--join=127.0.0.1:1").returncode == 0
