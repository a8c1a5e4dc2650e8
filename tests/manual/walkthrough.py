"""Follows a page of the manual from top to bottom, as a reader would.

- A code block whose paragraph ends with a file's name, as in "Save this as `data/a.csv`:", is written to that file.
- In a `console` block, each `$ ` line is run. It must exit with 0, or as its comment says: `# exits with 1`.
  The lines below it must be in its output, in that order. `...` stands for any text, and spacing doesn't count.
- Other blocks are left to the test, through `on_block`.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from contractforge.cli.main import main
from tests.projects import REPOSITORY

_BLOCK = re.compile(r"(?:`(?P<file>[\w./=-]+\.\w+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.S | re.M)


def _spaced(text):
    return " ".join(text.split())


def assert_printed(expected, output, command):
    printed = iter(map(_spaced, output.splitlines()))
    for line in filter(None, map(_spaced, expected)):
        pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
        assert line == "..." or any(re.fullmatch(pattern, each) for each in printed), f"{command}\n{line}\n\n{output}"


class Walkthrough:
    """`replacing` swaps the page's example addresses for the test's servers. `program` is an installed command."""

    def __init__(self, page, monkeypatch, replacing=None, program=None):
        self.text = (REPOSITORY / page).read_text(encoding="utf-8")
        for old, new in (replacing or {}).items():
            assert old in self.text
            self.text = self.text.replace(old, new)
        self.monkeypatch, self.program = monkeypatch, program

    def follow(self, on_block=lambda language, text: None):
        for block in _BLOCK.finditer(self.text):
            if block["language"] == "console":
                self._console(block["text"])
            elif block["file"]:
                Path(block["file"]).parent.mkdir(parents=True, exist_ok=True)
                Path(block["file"]).write_text(block["text"], encoding="utf-8")
            else:
                on_block(block["language"], block["text"])

    def _console(self, text):
        for part in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.M)[1:]:
            command, *expected = part.splitlines()
            status, output = self._run(command)
            stated = re.search(r"# exits with (\d)", command)
            assert status == (int(stated[1]) if stated else 0), f"{command}\n\n{output}"
            assert_printed(expected, output, command)

    def _run(self, command):
        name, *arguments = shlex.split(command, comments=True)
        if name == "cd":
            self.monkeypatch.chdir(*arguments)
        elif name == "export":
            for pair in arguments:
                self.monkeypatch.setenv(*pair.split("=", 1))
        elif name == "contractforge" and not self.program:
            result = CliRunner().invoke(main, arguments, catch_exceptions=False, prog_name=name)
            return result.exit_code, result.output
        else:
            path = os.pathsep.join(filter(None, [self.program and str(self.program.parent), os.environ["PATH"]]))
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
            done = subprocess.run(["bash", "-c", command], env=os.environ | {"PATH": path}, text=True, **streams)
            return done.returncode, done.stdout
        return 0, ""
