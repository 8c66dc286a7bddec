"""Grounds an arithmetic rule: one grounding for each choice of its ordinary variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.diagnostics import error
from fairlogic.language.relational_rules import LinearRule, variables
from fairlogic.runtime.arrays import Floats

_ROW = ":row"


def ground_linear_rule(rule: LinearRule, joiner: Joiner) -> tuple[Any, Floats, pl.DataFrame]:
    """Ground `rule`: the matrix, the offsets, and each grounding's variables."""
    listed = {summand.atom: joiner.listed(summand.atom) for summand in rule.summands if summand.atom}
    choices = _intersected([_choices(atom, frame) for atom, frame in listed.items()])
    rows = pl.concat(joiner.join_all(choices, rule.tests))
    rows = rows.with_row_index(_ROW).select(_ROW, *variables(listed))
    members = {
        atom: _filtered(joiner.join(rows, frame), atom, rule, joiner) for atom, frame in listed.items()
    }
    sizes = _cardinalities(rule, rows, members, joiner)

    offset = np.zeros(rows.height)
    has_target = np.zeros(rows.height, bool)
    matrix = sparse.csr_array((rows.height, joiner.relations.target_count))
    for summand in rule.summands:
        with np.errstate(all="ignore"):
            coefficient = np.broadcast_to(_coefficient(summand.coefficient, sizes), rows.height)
        if not np.isfinite(coefficient).all():
            hint = "if a sum can be empty, divide by @Max[1, |X|]"
            raise error("this rule divides by zero", rule.statement.span, hint)
        if summand.atom is None:
            offset += coefficient
            continue
        # Observed atoms go into the offset, and targets into the matrix.
        atoms = members[summand.atom]
        offset += coefficient * np.bincount(atoms[_ROW], atoms[VALUE].fill_null(0).to_numpy(), rows.height)
        targets = atoms.filter(pl.col(TARGET).is_not_null())
        row = targets[_ROW].cast(pl.Int32).to_numpy()
        has_target[row] = True
        matrix += sparse.csr_array((coefficient[row], (row, targets[TARGET].to_numpy())), shape=matrix.shape)
    matrix.eliminate_zeros()
    return matrix[np.flatnonzero(has_target)], offset[has_target], rows.filter(has_target).drop(_ROW)


def _cardinalities(
    rule: LinearRule, rows: pl.DataFrame, members: dict[sx.Atom, pl.DataFrame], joiner: Joiner
) -> dict[str, Floats]:
    """|X| in each grounding, for each summed variable X that a coefficient counts."""
    counted = {
        part.name
        for summand in rule.summands
        for part in sx.walk(summand.coefficient)
        if isinstance(part, sx.Cardinality)
    }
    sizes = {}
    for atom, frame in members.items():
        for name in counted.intersection(variables([atom], sx.Summed)):
            sizes[name] = _cardinality(atom, rows, frame, rule, joiner)
    return sizes


def _choices(atom: sx.Atom, listed: pl.DataFrame) -> pl.DataFrame:
    """The values of the atom's ordinary variables for which it has anything listed."""
    names = variables([atom])
    if not names:
        return pl.DataFrame({":start": [True]}).head(listed.height)
    if sx.contains(atom, sx.Summed):
        return listed.select(names).unique(maintain_order=True)
    return listed[names]


def _intersected(choices: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """One frame for each set of variables, so that a sum of many atoms needs few joins."""
    by_variables: dict[frozenset[str], pl.DataFrame] = {}
    for frame in choices:
        key = frozenset(frame.columns)
        if key in by_variables:
            frame = by_variables[key].join(frame, on=frame.columns, how="semi", maintain_order="left")
        by_variables[key] = frame
    return list(by_variables.values())


def _conditions(atom: sx.Atom, rule: LinearRule) -> list[sx.Expr]:
    return [clause.condition for clause in rule.filters if clause.variable in variables([atom], sx.Summed)]


def _filtered(members: pl.DataFrame, atom: sx.Atom, rule: LinearRule, joiner: Joiner) -> pl.DataFrame:
    """The `members` of a sum that pass the rule's filters."""
    for condition in _conditions(atom, rule):
        members = members.filter(joiner.holds(condition, members))
    return members


def _cardinality(
    atom: sx.Atom, rows: pl.DataFrame, members: pl.DataFrame, rule: LinearRule, joiner: Joiner
) -> Floats:
    """How many atoms a sum has. A closed predicate has one for every constant seen in that position."""
    relation = joiner.relations.by_name[atom.predicate]
    if relation.is_open:
        return np.bincount(members[_ROW], minlength=rows.height).astype(np.float64)
    size = np.ones(rows.height)
    for column, term in zip(relation.arguments, atom.arguments, strict=True):
        if isinstance(term, sx.Summed):
            seen = relation.atoms.select(pl.col(column).unique().alias(term.name))
            conditions = [clause.condition for clause in rule.filters if clause.variable == term.name]
            size *= _passing(seen, conditions, rows, joiner)
    return size


def _passing(
    seen: pl.DataFrame, conditions: Sequence[sx.Expr], rows: pl.DataFrame, joiner: Joiner
) -> Floats | int:
    """How many of the `seen` constants pass the filter, in each grounding."""
    if not conditions:
        return seen.height
    keys = [name for name in variables(conditions) if name in rows.columns]
    if not keys:
        return int(joiner.holds(conditions[0], seen).sum())
    pairs = joiner.join(rows.select(keys).unique(), seen)
    counts = pairs.filter(joiner.holds(conditions[0], pairs)).group_by(keys).len(":count")
    row_counts = rows.join(counts, on=keys, how="left", maintain_order="left")
    return row_counts[":count"].fill_null(0).cast(pl.Float64).to_numpy()


def _coefficient(node: sx.Expr, sizes: dict[str, Floats]) -> Any:
    """The value of a coefficient: one number, or one for each grounding."""
    match node:
        case sx.Number(value):
            return np.float64(value)
        case sx.Cardinality(name):
            return sizes[name]
        case sx.Negate(operand):
            return -_coefficient(operand, sizes)
        case sx.Arithmetic(operator, left, right):
            return ARITHMETIC[operator](_coefficient(left, sizes), _coefficient(right, sizes))
        case sx.Call(function, operands):
            values = np.broadcast_arrays(*(_coefficient(operand, sizes) for operand in operands))
            if function == "@Min":
                return np.min(values, axis=0)
            return np.max(values, axis=0)
    raise TypeError(f"not a coefficient: {node!r}")
