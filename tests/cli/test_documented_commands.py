"""Run the commands in each page's code blocks, in order, in an empty directory.

A block whose first line is a comment that names a file, as in `# my_agent.py`, becomes that file.
Commands that open the window run with a stub in its place.
"""

import re
import shlex
from pathlib import Path

import pytest

from qscope import ROOT
from qscope.game.worlds import open_world
from qscope.storage.recordings import Recording, write_recording

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK_PATTERN = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND_PATTERN = re.compile(r"^(?:echo '(.*)' \| )?(?:qscope|python main\.py) (.*)", re.MULTILINE)
SCRIPT_PATTERN = re.compile(r"^python (?!main)(\w+\.py)$", re.MULTILINE)
FILE_PATTERN = re.compile(r"# ([\w-]+\.(?:py|toml))\n")


def read_code_blocks(page):
    return [block.replace("\\\n", " ") for block in BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))]


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(map(COMMAND_PATTERN.search, read_code_blocks(page)))],
    ids=lambda page: page.name,
)
def test_documented_commands_succeed(qscope, launches, run_users_script, page):
    world = open_world("cliff")
    write_recording(Path("game.qplay"), Recording(world, "You", world.states[36], (0,), (0.0,)))  # made in the window
    for block in read_code_blocks(page):
        if name := FILE_PATTERN.match(block):
            Path(name[1]).write_text(block, encoding="utf-8")
    for block in read_code_blocks(page):
        for script in SCRIPT_PATTERN.findall(block):
            run_users_script(Path(script).resolve())
        for stdin, line in COMMAND_PATTERN.findall(block):
            result = qscope("", *shlex.split(line, comments=True), stdin=stdin.encode())
            assert result.exit_code == 0, f"{line}: {result.stderr}"


def test_every_command_is_documented(qscope):
    commands = re.findall(r"^    (\w+)  ", qscope("--help").stdout, re.MULTILINE)
    documented_commands = {
        line.split()[0]
        for block in read_code_blocks(ROOT / "docs" / "commands.md")
        for _, line in COMMAND_PATTERN.findall(block)
    }
    assert set(commands) == documented_commands - {"--version"}
