"""Grounds a logical rule. The distance is 1 - Σ plain atoms - Σ (1 - negated atoms)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.relations import atom_text
from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.relational_rules import Clause
from fairlogic.runtime.arrays import Floats

# As in PSL, an observed literal this close to true satisfies the clause.
_NEARLY = 1e-4


def ground_clause(clause: Clause, joiner: Joiner) -> Iterator[tuple[Any, Floats, pl.DataFrame]]:
    """In pieces: the matrix, the offsets, and each grounding's variables."""
    frames = [
        joiner.listed(atom)
        .filter(pl.col(VALUE).fill_null(1) > _NEARLY)
        .rename({VALUE: f"{VALUE}{index}", TARGET: f"{TARGET}{index}"})
        for index, atom in enumerate(clause.negated)
    ]
    return (_terms(clause, rows, joiner) for rows in joiner.join_all(frames, clause.tests))


def _terms(clause: Clause, rows: pl.DataFrame, joiner: Joiner) -> tuple[Any, Floats, pl.DataFrame]:
    atoms, binders = clause.atoms, len(clause.negated)
    values, targets = ([f"{column}{index}" for index in range(len(atoms))] for column in (VALUE, TARGET))
    keep = pl.lit(True)
    for atom, value, target in zip(clause.plain, values[binders:], targets[binders:], strict=True):
        rows = rows.hstack(joiner.looked_up(atom, rows).rename({VALUE: value, TARGET: target}))
        keep &= pl.col(value).fill_null(0) < 1 - _NEARLY
    for negated, plain in product(range(binders), range(binders, len(atoms))):
        if atoms[negated].predicate == atoms[plain].predicate:
            keep &= (pl.col(targets[negated]) != pl.col(targets[plain])).fill_null(True)
    for atom, value, target in zip(clause.plain, values[binders:], targets[binders:], strict=True):
        if joiner.relations.by_name[atom.predicate].is_open:
            _refuse_unlisted(
                atom, rows.filter(keep & pl.col(value).is_null() & pl.col(target).is_null()), joiner
            )
    rows = rows.filter(keep & pl.any_horizontal(pl.col(targets).is_not_null()))

    signs = np.where(np.arange(len(atoms)) < binders, 1.0, -1.0)
    observed = pl.sum_horizontal(pl.col(value) * sign for value, sign in zip(values, signs, strict=True))
    offset = rows.select(observed + (1.0 - binders)).to_series().to_numpy(writable=True)
    indices = rows.select(pl.col(targets).fill_null(-1)).to_numpy(order="c").ravel()
    present = np.flatnonzero(indices >= 0)
    widths = rows.select(pl.sum_horizontal(pl.col(targets).is_not_null())).to_series().to_numpy()
    starts = np.zeros(rows.height + 1, np.int32)
    np.cumsum(widths, out=starts[1:])
    entries = np.tile(signs, rows.height)[present], indices[present], starts
    matrix = sparse.csr_array(entries, shape=(rows.height, joiner.relations.target_count))
    matrix.sum_duplicates()
    return matrix, offset, rows.select(pl.exclude("^:.*$"))


def _refuse_unlisted(atom: sx.Atom, rows: pl.DataFrame, joiner: Joiner) -> None:
    if rows.is_empty():
        return
    constants = [
        joiner.relations.constants[rows[term.name][0]] if isinstance(term, sx.Variable) else term.value
        for term in atom.arguments
        if isinstance(term, sx.Variable | sx.Text)
    ]
    message = (
        f"this rule needs {atom_text(atom.predicate, constants)}, which is neither observed nor a target"
    )
    raise error(message, atom.span, "list it, or narrow the rule so that it does not reach it")
