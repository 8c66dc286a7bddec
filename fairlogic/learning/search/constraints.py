"""A policy's lines as functions of the rows' scores and decisions, quick enough to steer a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.constraints.dual import Dual, typical_slopes
from fairlogic.constraints.inequalities import Inequalities, Lineariser, obstacle_in
from fairlogic.constraints.margins import margins, slacks, standard_errors
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.lines import Bound, Line
from fairlogic.language.threshold import ACCEPTED
from fairlogic.learning.search.rule_space import Cut
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.runtime.arrays import Flags, Floats

# What missing a `require` costs for each unit, as a share of the whole fit.
REQUIRED = 3.0
# How much of an inequality's slack a margin may take: for each standard error, and in all.
_SLACK_PER_MARGIN = 0.6
_MOST_SLACK = 1.7
# Rows with equal scores are decided alike, so a share can be met only this closely.
_SHARE_TOLERANCE = 0.02
_TREES = 16
_LEAVES = 150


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
        tightening = margins(self.error, margin, self.slack, shares)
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
    systems, linear_lines, nonlinear = _linearise([line for line in lines if not obstacle_in(line)], rows)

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
        # Rows are held out whole, so each is one draw whatever its weight.
        error=standard_errors(matrix * np.sqrt(base_rate * (1 - base_rate)), np.ones(count)),
        slack=slacks(matrix, offset, base_rate),
        truth_excess=matrix @ labels + offset,
        nonlinear=nonlinear,
    )


def _linearise(
    lines: Sequence[Line], rows: Rows
) -> tuple[list[Inequalities], list[Line], list[NonlinearLine]]:
    """The inequalities of each linear line, those lines themselves, and the others."""
    lineariser = Lineariser(rows.table, rows.weights(), lines)
    systems = []
    linear_lines = []
    nonlinear = []
    for expansion in expand_lines(lines, rows):
        line = expansion.line
        try:
            systems.append(lineariser.inequalities(expansion))
        except InputError:
            nonlinear.append(
                NonlinearLine(
                    excess=lineariser.excess_function(expansion),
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


def expected_dual(codes: Any, gains: Floats, slopes: Floats, shares: Floats) -> Dual:
    """The dual with each row's gain and slopes as a small forest expects them from the row's bins.

    A list of rules could not stand in for the forest: one grown without the multipliers has no way to meet
    the constraints but to give up, which would make them seem too dear.
    """
    from sklearn.ensemble import RandomForestRegressor

    # Scaled so that the label and all the slopes together count alike in the splits.
    scale = 1 / (typical_slopes(slopes, shares) * np.sqrt(slopes.shape[1]))
    forest = RandomForestRegressor(
        _TREES, max_leaf_nodes=_LEAVES, min_samples_leaf=10, max_features=0.5, random_state=0
    )
    forest.fit(codes, np.column_stack([gains, slopes * scale]), shares * len(shares))
    expected = forest.predict(codes)
    return Dual(expected[:, 0], expected[:, 1:] / scale, shares)
