"""Runs the commands in each example's README. One exits 0 unless its comment says otherwise."""

import re
import runpy
import shlex
import shutil

import pytest
from helpers import ROOT


@pytest.mark.parametrize("name", sorted(folder.name for folder in (ROOT / "examples").iterdir()))
def test_example(name, tmp_path, monkeypatch, cli):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples") / name
    monkeypatch.chdir(folder)
    blocks = re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for line in blocks[0].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            monkeypatch.setattr("sys.argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
            continue
        expected, run = re.search(r"# exits (\d)", line), cli(*arguments)
        assert run.status == (int(expected[1]) if expected else 0), f"{line}\n{run.out}{run.err}"
