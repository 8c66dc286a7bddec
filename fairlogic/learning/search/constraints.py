"""A policy's lines as functions of the rows' scores and decisions, quick enough to steer a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.constraints.inequalities import Lineariser, refuse_unenforceable
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.lines import Bound, Line
from fairlogic.language.threshold import ACCEPTED
from fairlogic.learning.search.rule_space import Cut
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.runtime.arrays import Flags, Floats

# What missing a `require` costs for each unit, as a share of the whole fit.
REQUIRED = 3.0
# How much of an inequality's slack a margin may take: for each standard error, and in all.
_SLACK_PER_MARGIN = 0.6
_MOST_SLACK = 1.7
# Rows with equal scores are decided alike, so a share can be met only this closely.
_SHARE_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class NonlinearLine:
    """A line that is not linear: how far each of its bounds is missed, given scores or decisions."""

    excess: Callable[[Floats], float]
    on_decisions: bool
    penalty: float
    is_required: bool


@dataclass(frozen=True, eq=False)
class Constraints:
    """A policy's lines. The linear ones are matrix·x + offset <= 0, with x the decisions or the scores."""

    matrix: Any
    offset: Floats
    on_decisions: Flags
    penalty: Floats
    is_required: Flags
    # Whether `infer` would enforce it.
    is_enforced: Flags
    # The standard error of each inequality's left side, and its slack when all rows are treated alike.
    error: Floats
    slack: Floats
    # By how much the labels themselves miss it.
    truth_excess: Floats
    nonlinear: Sequence[NonlinearLine]

    def offsets(self, margin: float, loosening: float) -> Floats:
        """The offsets, tightened by `margin` standard errors to hold on other rows, less `loosening`."""
        # With little slack, a wide margin moves the whole band away from where the truth pulls.
        share = min(_SLACK_PER_MARGIN * margin, _MOST_SLACK)
        shares = np.where(self.truth_excess > 0, share, min(share, _MOST_SLACK + 0.1 - share))
        tightening = np.minimum(margin * self.error, shares * np.maximum(self.slack, 0))
        return np.asarray(self.offset + tightening * self.is_required - loosening)

    def nonlinear_cost(self, scores: Floats, is_accepted: Flags) -> tuple[float, float]:
        """The total penalty of the nonlinear lines, and the total excess of those that are required."""
        decisions = is_accepted.astype(np.float64)
        penalties = []
        required_excesses = []
        for line in self.nonlinear:
            excess = line.excess(decisions if line.on_decisions else scores)
            penalties.append(line.penalty * excess)
            if line.is_required:
                required_excesses.append(excess)
        return sum(penalties), sum(required_excesses)


def build_constraints(lines: Sequence[Line], rows: Rows, labels: Floats, cut: Cut) -> Constraints:
    """The constraints that `lines` put on the scores of `rows`.

    A line that cannot be written as sums over rows, such as a median, is only judged afterwards.
    """
    count = rows.table.height
    weights = rows.weights()
    base_rate = float(np.average(labels, weights=weights))
    # Expanding a line reads the outputs, so stand-ins take their place.
    rows = rows.with_values(
        {sx.SCORE: pl.Series(np.full(count, base_rate)), ACCEPTED: pl.Series(np.ones(count, bool))}
    )
    lines = [*(_as_point_claim(line, cut) for line in lines), *_lines_for_share(cut)]
    systems, linear_lines, nonlinear = _linearise(
        lines, rows, Lineariser(rows.table, weights, [line for line in lines if _is_usable(line)])
    )

    def per_inequality(values: list[Any], dtype: type) -> Any:
        return np.repeat(np.array(values, dtype), [len(system.offset) for system in systems])

    # The empty first blocks give the right shapes when there is no linear line.
    blocks = [sparse.csr_array((0, count)), *(system.matrix for system in systems)]
    matrix = sparse.vstack(blocks, format="csr")
    offset = np.concatenate([np.zeros(0), *(system.offset + 1e-9 * system.is_strict for system in systems)])
    return Constraints(
        matrix=matrix,
        offset=offset,
        on_decisions=per_inequality([system.on_decisions for system in systems], bool),
        penalty=per_inequality([_penalty(line) for line in linear_lines], float),
        is_required=per_inequality([line.penalty is None for line in linear_lines], bool),
        is_enforced=per_inequality([not line.reads_label for line in linear_lines], bool),
        error=np.sqrt(matrix.power(2).sum(axis=1) * base_rate * (1 - base_rate)),
        slack=_slack(matrix, offset, base_rate),
        truth_excess=matrix @ labels + offset,
        nonlinear=nonlinear,
    )


def _slack(matrix: Any, offset: Floats, base_rate: float) -> Floats:
    """The slack of each inequality when all rows are treated alike.

    That is at the base rate, unless the inequality bounds one rate, which can be moved away from its bound.
    """
    totals = matrix.sum(axis=1)
    bounds_one_rate = np.isclose(np.abs(totals), abs(matrix).sum(axis=1))
    rate = np.where(bounds_one_rate, totals < 0, base_rate)
    return np.asarray(-(totals * rate + offset))


def _linearise(
    lines: Sequence[Line], rows: Rows, lineariser: Lineariser
) -> tuple[list[Any], list[Line], list[NonlinearLine]]:
    """The inequalities of each linear line, those lines themselves, and the others."""
    usable = [line for line in lines if _is_usable(line)]
    if not usable:
        return [], [], []
    systems = []
    linear_lines = []
    nonlinear = []
    for expansion in expand_lines(usable, rows):
        line = expansion.line
        try:
            systems.append(lineariser.inequalities(expansion))
        except InputError:
            nonlinear.append(
                NonlinearLine(
                    excess=_excess(expansion, lineariser),
                    on_decisions=ACCEPTED in sx.walk(line.measures[0]),
                    penalty=_penalty(line),
                    is_required=line.penalty is None,
                )
            )
        else:
            linear_lines.append(line)
    return systems, linear_lines, nonlinear


def _penalty(line: Line) -> float:
    return REQUIRED if line.penalty is None else line.penalty


def _as_point_claim(line: Line, cut: Cut) -> Line:
    return replace(line.without_interval, measures=(cut.in_line(line.measures[0]),))


def _lines_for_share(cut: Cut) -> list[Line]:
    """A preference for the share that a quantile means to approve. Ties would let a constant approve all."""
    if cut.level is None:
        return []
    least = 1 - cut.level - _SHARE_TOLERANCE * cut.threshold.is_strict
    bounds = Bound(">=", Fraction(least)), Bound("<=", Fraction(least + _SHARE_TOLERANCE))
    share = sx.Measure("mean", ACCEPTED, sx.TRUE)
    return [Line(st.Require(share, weight=sx.number(REQUIRED)), (share,), bounds=bounds)]


def _is_usable(line: Line) -> bool:
    try:
        refuse_unenforceable(line)
    except InputError:
        return False
    return True


def _excess(expansion: Expansion, lineariser: Lineariser) -> Callable[[Floats], float]:
    measure = lineariser.as_function([term for case in expansion.cases for term in case.terms])

    def excess(outputs: Floats) -> float:
        values = measure(outputs)
        total = 0.0
        for bound in expansion.line.bounds:
            above = values - float(bound.value)
            missed = {"<": above, ">": -above, "=": np.abs(above)}[bound.operator[0]]
            total += float(np.maximum(np.nan_to_num(missed, nan=1.0, posinf=1.0), 0).sum())
        return total

    return excess
