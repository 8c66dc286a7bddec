"""A relational program's results, as frames and as files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from fairlogic.data.output import Writer
from fairlogic.data.relations import Relations
from fairlogic.language import statements as st
from fairlogic.language.program import Program
from fairlogic.runtime.arrays import Floats


def target_frames(program: Program, relations: Relations, values: Floats) -> dict[str, pl.DataFrame]:
    """For each open predicate, its targets' arguments and `value`."""
    frames = {}
    for relation in relations.by_name.values():
        if not relation.is_open:
            continue
        targets = relations.decoded(relation.targets, relation.arguments)
        frame = targets.select(*relation.arguments, value=pl.Series(values).gather(targets["target"]))
        names = _column_names(program.predicates[relation.name.upper()].arguments)
        frames[relation.name] = frame.rename(dict(zip(relation.arguments, names, strict=True)))
    return frames


def _column_names(arguments: Sequence[str]) -> list[str]:
    """The arguments' names, with the position added to any that repeats or is `value`."""
    names = []
    for position, name in enumerate(arguments, 1):
        if name == "value" or arguments.count(name) > 1:
            names.append(f"{name}_{position}")
        else:
            names.append(name)
    return names


def atom_writers(
    frames: Mapping[str, pl.DataFrame], program: Program, out: Path | None, psl_output: bool
) -> dict[Path, Writer]:
    """A writer for each file of results.

    `<Predicate>.tsv` goes in `out`. PSL's `NAME.txt` goes there on request, and where a config asks for it.
    """
    configs = program.all(st.PslOptions)
    psl_folders = [Path(config.results_folder) for config in configs if config.results_folder]
    if out and psl_output:
        psl_folders.append(out)
    writers: dict[Path, Writer] = {}
    for name, frame in frames.items():
        # The format has no quoting, and these files are read back as data.
        write = partial(frame.write_csv, separator="\t", include_header=False, quote_style="never")
        if out:
            writers[out / f"{name}.tsv"] = write
        for folder in psl_folders:
            writers[folder / f"{name.upper()}.txt"] = write
    return writers
