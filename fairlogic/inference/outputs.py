"""What joint inference gives: the atoms as frames and files, and whose decisions it changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from fairlogic.constraints.row_kinds import RowKinds
from fairlogic.data.output import Writer
from fairlogic.data.relations import Relations
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.program import Program
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.groups import spelled
from fairlogic.measures.terms import leaves
from fairlogic.results.infer import Change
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


def changes_by_group(
    expansions: Sequence[Expansion], decision: sx.Expr, before: Rows, after: Rows
) -> list[Change]:
    """How many rows gained and lost the decision, in each group that an enforced line names."""
    groups = {formula: spelling for expansion in expansions for formula, spelling in _groups(expansion)}
    if not groups:
        return []
    was_accepted = before.table.evaluate(settled(decision, before)).cast(pl.Boolean)
    is_accepted = after.table.evaluate(settled(decision, after)).cast(pl.Boolean)
    kinds = RowKinds(before.table, groups)
    sizes = kinds.totals(None)
    gained = kinds.totals((is_accepted & ~was_accepted).fill_null(False).to_numpy())
    lost = kinds.totals((was_accepted & ~is_accepted).fill_null(False).to_numpy())
    changes = []
    for formula, spelling in groups.items():
        members = kinds.values(formula) == 1
        changes.append(
            Change(
                group=spelling,
                rows=int(sizes @ members),
                gained=int(gained @ members),
                lost=int(lost @ members),
            )
        )
    return changes


def _groups(expansion: Expansion) -> Iterator[tuple[sx.Expr, sx.Expr]]:
    """Each group of a line: the formula that selects its rows, and the formula to print."""
    for case in expansion.cases:
        if case.groups:
            yield case.formula, case.spelling
            continue
        for term in case.terms:
            for leaf in leaves(term):
                if not sx.contains(leaf.measure.given, sx.Output):
                    _, given = leaf.closed()
                    yield given, spelled(leaf.measure.given, leaf.groups)
