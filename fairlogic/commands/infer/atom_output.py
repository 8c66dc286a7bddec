"""A relational program's results, as frames and as files."""

from __future__ import annotations

from collections.abc import Mapping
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
    for relation in (relation for relation in relations.by_name.values() if relation.is_open):
        targets = relations.decoded(relation.targets, relation.arguments)
        frame = targets.select(*relation.arguments, value=pl.Series(values).gather(targets["target"]))
        names = [*program.predicates[relation.name.upper()].arguments, "value"]
        distinct = [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names[:-1], 1)]
        frames[relation.name] = frame.rename(dict(zip(relation.arguments, distinct, strict=True)))
    return frames


def atom_writers(
    frames: Mapping[str, pl.DataFrame], program: Program, out: Path | None, psl_output: bool
) -> dict[Path, Writer]:
    """`<Predicate>.tsv` in `out`; and PSL's `NAME.txt` there on request, or where a config asks for it."""
    asked = [Path(found.results_folder) for found in program.all(st.PslOptions) if found.results_folder]
    writers: dict[Path, Writer] = {}
    for name, frame in frames.items():
        paths = [
            folder / f"{name.upper()}.txt" for folder in [*asked, *([out] if out and psl_output else [])]
        ]
        # The format has no quoting, and these files are read back as data.
        write = partial(frame.write_csv, separator="\t", include_header=False, quote_style="never")
        writers |= dict.fromkeys([*([out / f"{name}.tsv"] if out else []), *paths], write)
    return writers
