"""The tour: a rule model on Adult fails its policy, is solved under it, and passes."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from fairlogic.commands.check import check
from fairlogic.commands.infer.command import infer
from fairlogic.data.output import write_files
from fairlogic.language.program import load_program
from fairlogic.language.resources import shipped
from fairlogic.loading.request import Request
from fairlogic.results.demo import Tour


def demo(folder: Path, request: Request) -> Tour:
    """Files already in `folder` are the user's edits, and are kept."""
    originals = [file for file in (shipped("examples") / "demo").iterdir() if file.is_file()]
    absent = [file for file in originals if not (folder / file.name).exists()]
    write_files({folder / file.name: partial(shutil.copyfile, file) for file in absent})
    policy = folder / "policy.fl"
    program = load_program(policy)
    before, solved = check(program, request), infer(program, request, folder / "out")
    after = check(load_program(folder / "audit.fl"), request) if solved.files else None
    return Tour(policy, program.source.text, before, solved, after)
