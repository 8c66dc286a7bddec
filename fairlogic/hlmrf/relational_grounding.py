"""Grounds a relational program: one variable for each target atom."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.relations import Relations, atom_text
from fairlogic.hlmrf.grounding import Grounding, rule_terms, without_idle_terms
from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.hlmrf.problem import Problem, SolverOptions
from fairlogic.hlmrf.sum_grounding import ground_linear_rule
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.relational_rules import Clause, LinearRule
from fairlogic.runtime.arrays import Floats

# As in PSL, an observed literal this close to true satisfies the clause.
_NEARLY = 1e-4


def ground_relations(
    rules: Sequence[Clause | LinearRule], relations: Relations, options: SolverOptions
) -> Grounding:
    """Ground every rule over the atoms of `relations`."""
    parts: list[Problem] = []
    for origin, rule in enumerate(rules):
        options.context.progress(f"grounding rule {origin + 1} of {len(rules)}")
        is_equation = isinstance(rule, LinearRule) and rule.is_equation
        # As in PSL, so that the counts of ground rules agree.
        drops_idle = isinstance(rule, LinearRule) and len(rule.atoms) == 1
        for matrix, offset, _ in ground_rule(rule, relations, options):
            terms = rule_terms(rule.statement, origin, matrix, offset, is_equation)
            if drops_idle:
                terms = [without_idle_terms(part) for part in terms]
            parts += terms
    return Grounding.of([rule.statement for rule in rules], parts, relations.target_count)


def ground_rule(
    rule: Clause | LinearRule, relations: Relations, options: SolverOptions
) -> Iterable[tuple[Any, Floats, pl.DataFrame]]:
    """Ground `rule` in pieces: the matrix, the offsets, and the codes of each grounding's variables."""
    joiner = Joiner.for_rule(relations, rule.statement, rule.atoms, options.ground_rules)
    if isinstance(rule, Clause):
        return _ground_clause(rule, joiner)
    return [ground_linear_rule(rule, joiner)]


def _ground_clause(clause: Clause, joiner: Joiner) -> Iterator[tuple[Any, Floats, pl.DataFrame]]:
    """A logical rule, in pieces. Its distance is 1 - Σ plain atoms - Σ (1 - negated atoms)."""
    frames = [
        joiner.listed(atom)
        .filter(pl.col(VALUE).fill_null(1) > _NEARLY)
        .rename({VALUE: f"{VALUE}{index}", TARGET: f"{TARGET}{index}"})
        for index, atom in enumerate(clause.negated)
    ]
    return (_terms(clause, rows, joiner) for rows in joiner.join_all(frames, clause.tests))


def _terms(clause: Clause, rows: pl.DataFrame, joiner: Joiner) -> tuple[Any, Floats, pl.DataFrame]:
    """One piece of the grounding. `rows` is a piece of the join of the negated atoms, which come first."""
    atom_count = len(clause.atoms)
    negated_count = len(clause.negated)
    values = [f"{VALUE}{index}" for index in range(atom_count)]
    targets = [f"{TARGET}{index}" for index in range(atom_count)]
    rows = _undecided_rows(clause, rows, values, targets, joiner)

    signs = np.where(np.arange(atom_count) < negated_count, 1.0, -1.0)
    observed = pl.sum_horizontal(pl.col(value) * sign for value, sign in zip(values, signs, strict=True))
    offset = rows.select(observed + (1.0 - negated_count)).to_series().to_numpy(writable=True)
    matrix = _target_matrix(rows, targets, signs, joiner.relations.target_count)
    return matrix, offset, rows.select(pl.exclude("^:.*$"))


def _undecided_rows(
    clause: Clause, rows: pl.DataFrame, values: list[str], targets: list[str], joiner: Joiner
) -> pl.DataFrame:
    """Look up the plain atoms, and keep the groundings whose truth depends on a target."""
    atoms = clause.atoms
    negated_count = len(clause.negated)
    plain_columns = list(zip(clause.plain, values[negated_count:], targets[negated_count:], strict=True))
    keep = pl.lit(True)
    for atom, value, target in plain_columns:
        rows = rows.hstack(joiner.looked_up(atom, rows).rename({VALUE: value, TARGET: target}))
        keep &= pl.col(value).fill_null(0) < 1 - _NEARLY
    # A clause with a target both negated and plain always holds.
    for negated, plain in product(range(negated_count), range(negated_count, len(atoms))):
        if atoms[negated].predicate == atoms[plain].predicate:
            keep &= (pl.col(targets[negated]) != pl.col(targets[plain])).fill_null(True)
    for atom, value, target in plain_columns:
        if joiner.relations.by_name[atom.predicate].is_open:
            unlisted = rows.filter(keep & pl.col(value).is_null() & pl.col(target).is_null())
            _refuse_unlisted(atom, unlisted, joiner)
    return rows.filter(keep & pl.any_horizontal(pl.col(targets).is_not_null()))


def _target_matrix(rows: pl.DataFrame, targets: list[str], signs: Floats, target_count: int) -> Any:
    """A row for each grounding, with each atom's sign in the column of its target."""
    indices = rows.select(pl.col(targets).fill_null(-1)).to_numpy(order="c").ravel()
    present = np.flatnonzero(indices >= 0)
    widths = rows.select(pl.sum_horizontal(pl.col(targets).is_not_null())).to_series().to_numpy()
    starts = np.zeros(rows.height + 1, np.int32)
    np.cumsum(widths, out=starts[1:])
    coefficients = np.tile(signs, rows.height)[present]
    matrix = sparse.csr_array((coefficients, indices[present], starts), shape=(rows.height, target_count))
    matrix.sum_duplicates()
    return matrix


def _refuse_unlisted(atom: sx.Atom, rows: pl.DataFrame, joiner: Joiner) -> None:
    if rows.is_empty():
        return
    constants = []
    for term in atom.arguments:
        if isinstance(term, sx.Variable):
            constants.append(joiner.relations.constants[rows[term.name][0]])
        elif isinstance(term, sx.Text):
            constants.append(term.value)
    message = (
        f"this rule needs {atom_text(atom.predicate, constants)}, which is neither observed nor a target"
    )
    raise error(message, atom.span, "list it, or narrow the rule so that it does not reach it")
