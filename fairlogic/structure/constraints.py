"""A policy's lines as functions of the rows' scores and decisions, quick enough to steer a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.rows import Rows
from fairlogic.hlmrf.requirements import Lineariser, refuse_unenforceable
from fairlogic.hlmrf.threshold import ACCEPTED, Threshold, with_acceptance
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.lines import Line
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.runtime.arrays import Flags, Floats

HALF = Threshold(0.5, is_strict=False)
# What missing a `require` costs for each unit, as a share of the whole fit.
REQUIRED = 3.0
# How much of an inequality's room a margin may take: for each standard error, and in all.
_ROOM_PER_MARGIN, _MOST_ROOM = 0.6, 1.7


@dataclass(frozen=True, eq=False)
class NonlinearLine:
    """A line that is not linear: how far each of its bounds is missed, given scores or decisions."""

    excess: Callable[[Floats], float]
    on_decisions: bool
    penalty: float
    is_required: bool


@dataclass(frozen=True, eq=False)
class Constraints:
    """The linear lines are matrix·x + offset <= 0, with x the decisions or else the scores."""

    matrix: Any
    offset: Floats
    on_decisions: Flags
    penalty: Floats
    is_required: Flags
    # Whether `infer` would enforce it.
    is_enforced: Flags
    # The standard error of each inequality's left side, and its room when all rows are treated alike.
    error: Floats
    room: Floats
    # By how much the labels themselves miss it.
    truth_excess: Floats
    nonlinear: Sequence[NonlinearLine]

    def offsets(self, margin: float, loosening: float) -> Floats:
        """Tightened by `margin` standard errors, to hold on other rows too, then eased by `loosening`."""
        # With little room, a wide margin moves the whole band away from where the truth pulls.
        share = min(_ROOM_PER_MARGIN * margin, _MOST_ROOM)
        shares = np.where(self.truth_excess > 0, share, min(share, _MOST_ROOM + 0.1 - share))
        tightening = np.minimum(margin * self.error, shares * np.maximum(self.room, 0))
        return np.asarray(self.offset + tightening * self.is_required - loosening)

    def nonlinear_cost(self, scores: Floats) -> tuple[float, float]:
        """The penalty, and the excess over `require` lines."""
        decisions = HALF.accepts(scores).astype(np.float64)
        found = [(line, line.excess(decisions if line.on_decisions else scores)) for line in self.nonlinear]
        return sum(line.penalty * excess for line, excess in found), sum(
            e for line, e in found if line.is_required
        )


def build_constraints(lines: Sequence[Line], rows: Rows, labels: Floats) -> Constraints:
    """A line that cannot be written as sums over rows, such as a median, is only judged afterwards."""
    count, weights = rows.table.height, rows.weights()
    base_rate = float(np.average(labels, weights=weights))
    rows = rows.with_values(
        {sx.SCORE: pl.Series(np.full(count, base_rate)), ACCEPTED: pl.Series(np.ones(count, bool))}
    )
    lineariser, systems, nonlinear = Lineariser(rows.table, weights), [], []
    usable = [line for line in map(_as_point_claim, lines) if _is_usable(line)]
    for expansion in expand_lines(usable, rows) if usable else ():
        line = expansion.line
        penalty = REQUIRED if line.penalty is None else line.penalty
        try:
            systems.append((lineariser.inequalities(expansion), line, penalty))
        except InputError:
            on_decisions = ACCEPTED in sx.walk(line.measures[0])
            nonlinear.append(
                NonlinearLine(_excess(expansion, lineariser), on_decisions, penalty, line.penalty is None)
            )

    def each(values: list[Any], dtype: type) -> Any:
        return np.repeat(np.array(values, dtype), [len(system.offset) for system, _, _ in systems])

    matrix = sparse.vstack(
        [sparse.csr_array((0, count)), *(system.matrix for system, _, _ in systems)], format="csr"
    )
    offset = np.concatenate(
        [np.zeros(0), *(system.offset + 1e-9 * system.is_strict for system, _, _ in systems)]
    )
    return Constraints(
        matrix,
        offset,
        each([system.on_decisions for system, _, _ in systems], bool),
        each([penalty for _, _, penalty in systems], float),
        each([line.penalty is None for _, line, _ in systems], bool),
        each([not line.reads_label for _, line, _ in systems], bool),
        np.sqrt(matrix.power(2).sum(axis=1) * base_rate * (1 - base_rate)),
        -(matrix.sum(axis=1) * base_rate + offset),
        matrix @ labels + offset,
        nonlinear,
    )


def _as_point_claim(line: Line) -> Line:
    return replace(line.without_interval, measures=(with_acceptance(line.measures[0], HALF),))


def _is_usable(line: Line) -> bool:
    try:
        refuse_unenforceable(line)
    except InputError:
        return False
    return True


def _excess(expansion: Expansion, lineariser: Lineariser) -> Callable[[Floats], float]:
    measure = lineariser.as_function([term for case in expansion.cases for term in case.terms])

    def excess(outputs: Floats) -> float:
        values, total = measure(outputs), 0.0
        for bound in expansion.line.bounds:
            above = values - float(bound.value)
            missed = {"<": above, ">": -above, "=": np.abs(above)}[bound.operator[0]]
            total += float(np.maximum(np.nan_to_num(missed, nan=1.0, posinf=1.0), 0).sum())
        return total

    return excess
