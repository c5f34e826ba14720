"""Help, the man page and completion, for whichever commands the program lists."""

import functools
import os
import re
import select
import shlex
import shutil
import subprocess

import pytest
from support.product import BINARY, EXAMPLES, ROOT


def output(*words, cwd=None, text=None):
    if not shutil.which(words[0]):
        pytest.skip(f"there is no {words[0]}")
    result = subprocess.run(words, cwd=cwd, input=text, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


@functools.cache
def help_of(*command):
    return output(BINARY, *command, "--help")


def options_of(command):
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", help_of(command), re.M)


def example_of(command):
    return re.search(r"^example: (.*)", help_of(command), re.M)[1]


COMMANDS = re.findall(r"^  ([a-z]+)  ", help_of(), re.M)


def test_help_lists_every_command():
    declared = re.findall(r"(\w+)_command_line\(\);", (ROOT / "cli/common/command.hpp").read_text())
    assert sorted(COMMANDS) == sorted(declared)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_uses_only_real_options(command):
    assert f"usage: ptxstep {command} " in help_of(command)
    assert f"ptxstep {command}" in example_of(command)
    own = example_of(command).split(" -- ")[0]
    assert set(re.findall(r" (--[\w-]+)", own)) <= set(options_of(command))
    assert len(set(options_of(command))) == len(options_of(command))
    assert re.search(rf"^## .*\b{command}\b", (ROOT / "docs/commands.md").read_text(), re.M)


def test_help_has_other_spellings():
    assert output(BINARY, "help", "diff") == output(BINARY, "diff", "-h") == help_of("diff")
    assert output(BINARY, "help") == help_of()


def test_the_version_is_the_projects():
    version = re.search(r"ptxstep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert output(BINARY, "--version") == f"ptxstep {version}\n"


def test_a_build_knows_its_checkouts_examples():
    if ROOT not in BINARY.parents[1:3]:
        pytest.skip("this build is not in the checkout")
    assert output(BINARY, "examples") == f"{EXAMPLES}\n"


def test_the_man_page_has_every_option_and_example_as_it_is_typed():
    page = output(BINARY, "manual")
    shown = output("mandoc", "-Tutf8", "-Owidth=500", "-Werror", text=page)
    sections = re.split(r"^   ptxstep (\w+) \[OPTIONS\]", re.sub(".\b", "", shown), flags=re.M)
    assert sections[1::2] == COMMANDS
    for command, section in zip(COMMANDS, sections[2::2], strict=True):
        assert example_of(command) in section
        assert set(options_of(command)) - set(section.split()) == {"--help"}


def completed_by_bash(lines, folder):
    script = output(BINARY, "completion", "bash")
    # Bash itself lists files, once it is told to.
    script += 'compopt() { mapfile -t COMPREPLY < <(compgen -f -- "$current"); }\n'
    for line in lines:
        words = line.split(" ")
        script += f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
        script += '_ptxstep; echo "${COMPREPLY[*]}"\n'
    return output("bash", cwd=folder, text=script).splitlines()


def completed_by_fish(lines, folder):
    script = output(BINARY, "completion", "fish")
    script += "".join(f"echo (complete -C '{line}' | cut -f1)\n" for line in lines)
    return output("fish", "--no-config", cwd=folder, text=script).splitlines()


# Zsh completes only at a terminal. This prints each line's matches, instead of inserting them.
ZSH_SETUP = r"""
autoload compinit; compinit -u -D; source ./.completion
compadd() {
  local -a added
  [[ ${@[1,(i)(-|--)]} == *-[OAD]\ * ]] || builtin compadd -O added "$@"
  matches+=($added); builtin compadd "$@"
}
offer() { local -a matches; _main_complete; compstate[list]=; print -r "<${(u)matches}>" >&3 }
zle -C offer complete-word offer; bindkey -e; bindkey '^I' offer
"""


def completed_by_zsh(lines, folder):
    (folder / ".completion").write_text(output(BINARY, "completion", "zsh"))
    (folder / ".zshrc").write_text(ZSH_SETUP + "exec 3>&1; print '<ready>'\n")
    output("zsh", "-n", folder / ".completion")
    ours, theirs = os.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    environment = os.environ | {"ZDOTDIR": str(folder), "TERM": "vt100"}
    shell = subprocess.Popen(["zsh", "-di"], cwd=folder, env=environment, **terminal)

    def answer(keys):
        os.write(ours, keys.encode())
        seen = ""
        while not (found := re.search("<(.*)>", seen)):
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 65536).decode()
        return found[1]

    try:
        answer("")
        return [answer(f"\x15{line}\t") for line in lines]
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("completed", [completed_by_bash, completed_by_zsh, completed_by_fish])
def test_a_shell_completes_commands_options_values_and_paths(completed, tmp_path):
    (tmp_path / "fixed.cu").touch()
    expected = {f"ptxstep {command} --": options_of(command) for command in COMMANDS} | {
        "ptxstep ": COMMANDS,
        "ptxstep help do": ["doctor"],
        "ptxstep show s --format ": ["text", "matlab", "csv"],
        "ptxstep replay s --device c": ["cpu"],
        "ptxstep replay s --with fix": ["fixed.cu"],
        "ptxstep replay s --threads ": [],
        "ptxstep run fix": ["fixed.cu"],
        "ptxstep capture -- cat fix": ["fixed.cu"],
        "ptxstep completion ": ["bash", "zsh", "fish"],
    }
    offered = dict(zip(expected, completed(expected, tmp_path), strict=True))
    assert {line: set(words.split()) for line, words in offered.items()} == {
        line: set(words) for line, words in expected.items()
    }


def test_an_unknown_shell_is_refused(ptxstep):
    assert "bash, zsh and fish" in ptxstep.error("completion", "tcsh")
