"""The tour: a rule model on Adult fails its policy, is solved under it, and passes."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from fairlogic.auditing.checking import check
from fairlogic.data.output import write_files
from fairlogic.inference.joint import infer
from fairlogic.language.program import load_program
from fairlogic.language.resources import shipped
from fairlogic.loading.request import Request
from fairlogic.results.demo import Tour


def demo(folder: Path, request: Request) -> Tour:
    """Run the tour in `folder`. Files already there are the user's edits, and are kept."""
    originals = [file for file in (shipped("examples") / "demo").iterdir() if file.is_file()]
    absent = [file for file in originals if not (folder / file.name).exists()]
    write_files({folder / file.name: partial(shutil.copyfile, file) for file in absent})
    policy = folder / "policy.fl"
    program = load_program(policy)
    before = check(program, request)
    solved = infer(program, request, folder / "out")
    after = None
    if solved.files:
        after = check(load_program(folder / "audit.fl"), request)
    return Tour(policy=policy, text=program.source.text, before=before, solved=solved, after=after)
