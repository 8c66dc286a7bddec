"""The tour: a rule model on Adult fails its policy, is solved under it, and passes."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from fairlogic.data.output import write_files
from fairlogic.policy import load
from fairlogic.results.tools import Tour
from fairlogic.runtime.context import Progress
from fairlogic.runtime.version import shipped


def tour(folder: Path, seed: int, progress: Progress) -> Tour:
    """Run the tour in `folder`. Files already there are the user's edits, and are kept."""
    originals = [file for file in (shipped("examples") / "demo").iterdir() if file.is_file()]
    absent = [file for file in originals if not (folder / file.name).exists()]
    write_files({folder / file.name: partial(shutil.copyfile, file) for file in absent})
    path = folder / "policy.fl"
    policy = load(path)
    before = policy.check(seed=seed, progress=progress)
    solved = policy.infer(out=folder / "out", seed=seed, progress=progress)
    after = None
    if solved.files:
        after = load(folder / "audit.fl").check(seed=seed, progress=progress)
    return Tour(policy=path, text=policy._program.source.text, before=before, solved=solved, after=after)
