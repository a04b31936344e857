"""The man page and the three completions have every command and option of the program."""

import os
import re
from pathlib import Path

import pytest

from outside import BUILD, run

PROGRAM = BUILD / "kvstow"
COMMANDS = re.findall(r"^  ([a-z]\S*) ", run(PROGRAM, "--help"), re.M)
OPTIONS = {
    command: re.findall(r"^  (?:-h, )?(--\S+)", run(PROGRAM, command, "--help"), re.M)
    for command in COMMANDS
}


def test_the_man_page_has_every_option(prefix):
    page = prefix / "share/man/man1/kvstow.1"
    assert run("mandoc", "-T", "lint", "-W", "error", page) == ""
    text = re.sub(".\b", "", run("mandoc", "-T", "ascii", page))
    sections = re.split(r"^   (\S+)$", text, flags=re.M)[1:]
    assert sections[::2] == COMMANDS
    for command, section in zip(COMMANDS, sections[1::2], strict=True):
        assert re.findall(r"\n\n {5,7}(?:-h, )?(--\S+)", section) == OPTIONS[command]


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_completion_offers_every_command_and_option(prefix, tmp_path, shell):
    assert {"--dir", "--help"} <= set(OPTIONS["ls"])
    driver = Path(__file__).with_name(f"complete.{shell}")
    lines = ["kvstow ", *(f"kvstow {command} --" for command in COMMANDS)]
    path = f"{prefix}/bin:{os.environ['PATH']}"
    output = run(shell, driver, *lines, SHARE=prefix / "share", PATH=path, HOME=tmp_path)
    offered = [set(line.split()) for line in output.splitlines()]
    assert offered == [set(COMMANDS), *map(set, OPTIONS.values())]
