"""A policy's lines as inequalities on the rows' decisions and scores, quick enough to steer a search.

Every inequality is a function of sums over rows. A pair of outputs, the decisions and then the scores, is an
array by output and row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.constraints.inequalities import Curved, Lineariser, beyond_sums, obstacle_in
from fairlogic.constraints.margins import margins, standard_errors
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, diagnose
from fairlogic.language.lines import Bound, Line
from fairlogic.language.threshold import ACCEPTED
from fairlogic.learning.strategy import Share, Strategy
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.runtime.arrays import Flags, Floats, Indices

DECISIONS, SCORES = 0, 1
# In standard errors. Each is tried only if the model of the one before does not pass.
MARGINS = (1.6, 2.3, 3.2)
# What missing a `require` costs for each unit, as a share of the whole fit.
REQUIRED = 3.0
# How much of an inequality's slack its margin may take.
_MOST_SLACK = 0.85
# Two inequalities are opposite if the cosine of their slopes is below this.
_OPPOSITE = -0.9
# Rows with equal scores are decided alike, so a share can be met only this closely.
_SHARE_TOLERANCE = 0.02
_STRICTNESS = 1e-9
_STEP = 1e-6
_ONLY_JUDGED = "the learned rules are still judged on it; add a line on a gap or a ratio to steer them"


@dataclass(frozen=True, eq=False)
class _Block:
    """The inequalities of one line. If they are linear, each is one of the sums plus its offset."""

    line: Line
    form: Curved
    is_linear: bool

    @property
    def has_fixed_means(self) -> bool:
        """Whether it is linear in means whose rows the outputs do not choose, as they do for precision."""
        measures = (part for part in sx.walk(self.line.measures[0]) if isinstance(part, sx.Measure))
        return self.is_linear and not any(sx.contains(measure.given, sx.Output) for measure in measures)

    def gradient(self, totals: Floats) -> Any:
        if self.is_linear:
            return sparse.eye_array(len(totals))
        here = self.form.excess(totals)
        steps = _STEP * np.eye(len(totals))
        slopes = np.array([self.form.excess(totals + step) - here for step in steps]) / _STEP
        return sparse.csr_array(slopes.T.reshape(len(here), len(totals)))


@dataclass(frozen=True, eq=False)
class Constraints:
    """excess(totals(outputs)) <= 0, for the lines that can steer."""

    blocks: Sequence[_Block]
    people: Floats

    @staticmethod
    def of(lines: Sequence[Line], rows: Rows, strategy: Strategy) -> Constraints:
        """Those that `lines` put on `rows`. One that is no arithmetic over sums, as a median, is left out."""
        count = rows.table.height
        # Expanding a line reads the outputs, so stand-ins take their place.
        rows = rows.with_values(
            {sx.SCORE: pl.Series(np.full(count, 0.5)), ACCEPTED: pl.Series(np.ones(count, bool))}
        )
        claims = [*_claims(lines, strategy), *_lines_for(strategy.share)]
        claims = [line for line in claims if not obstacle_in(line.without_interval)]
        points = [line.without_interval for line in claims]
        lineariser = Lineariser(rows.table, rows.weights(), points)
        blocks = [
            _block(line, expansion, lineariser, rows)
            for line, expansion in zip(claims, expand_lines(points, rows), strict=True)
        ]
        return Constraints([block for block in blocks if block.form.size], rows.people())

    def _by_inequality(self, values: Sequence[Any], dtype: type) -> Any:
        return np.repeat(np.array(values, dtype), [block.form.size for block in self.blocks])

    @cached_property
    def output(self) -> Indices:
        """For each inequality, DECISIONS or SCORES."""
        return np.asarray(self._by_inequality([not own.form.on_decisions for own in self.blocks], int))

    @cached_property
    def penalty(self) -> Floats:
        """For each inequality, the share of the fit that each unit of excess costs."""
        penalties = [REQUIRED if own.line.penalty is None else own.line.penalty for own in self.blocks]
        return np.asarray(self._by_inequality(penalties, float))

    @cached_property
    def is_required(self) -> Flags:
        """For each inequality, whether it comes from a `require`."""
        return np.asarray(self._by_inequality([own.line.penalty is None for own in self.blocks], bool))

    @cached_property
    def is_linear(self) -> Flags:
        """For each inequality, whether its gradient is the same everywhere."""
        return np.asarray(self._by_inequality([block.is_linear for block in self.blocks], bool))

    @cached_property
    def sums(self) -> Any:
        """By sum and row, what the row's output adds."""
        empty = sparse.csr_array((0, len(self.people)))
        return sparse.vstack([empty, *(block.form.sums for block in self.blocks)], format="csr")

    @cached_property
    def output_of_sum(self) -> Indices:
        """For each sum, DECISIONS or SCORES."""
        outputs = np.array([not block.form.on_decisions for block in self.blocks], np.int64)
        return np.repeat(outputs, [block.form.sums.shape[0] for block in self.blocks])

    def parted(self, joint: bool) -> tuple[Constraints, Constraints]:
        """Those that the rules must meet by themselves, and those that `infer` will enforce."""
        enforced = [own for own in self.blocks if joint and own.is_linear and not own.line.reads_label]
        others = [block for block in self.blocks if block not in enforced]
        return replace(self, blocks=others), replace(self, blocks=enforced)

    def totals(self, outputs: Floats) -> Floats:
        """The sums, for a pair of outputs."""
        return np.asarray(np.choose(self.output_of_sum, (self.sums @ outputs.T).T))

    def _shared_out(self, totals: Floats) -> Iterator[tuple[_Block, Floats]]:
        ends = list(accumulate(block.form.sums.shape[0] for block in self.blocks))
        return zip(self.blocks, np.split(totals, ends), strict=False)

    def excess(self, totals: Floats) -> Floats:
        """How far each inequality is missed; below 0 if it has room."""
        parts = (block.form.excess(own) for block, own in self._shared_out(totals))
        return np.concatenate([np.zeros(0), *parts])

    def gradient(self, totals: Floats) -> Any:
        """By inequality and sum."""
        parts = (block.gradient(own) for block, own in self._shared_out(totals))
        return sparse.block_diag([sparse.csr_array((0, 0)), *parts], format="csr")

    def tightening(self, outputs: Floats, z: float, optimism: Floats | float = 0.0) -> Floats:
        """How far inside each requirement a model like this must stay, to meet it on new rows.

        `optimism` is how much worse it is expected to do there. Where it is expected to do better, that is
        counted on only as far as the opposite bound needs the room.
        """
        if not self.is_required.any():
            return np.zeros(len(self.is_required))
        errors = self.errors(outputs)
        excess = self.excess(self.totals(outputs))
        # Several inequalities that are all near their bounds share the chance of a miss.
        is_near = self.is_required & (errors > 0) & (excess > -(z + 1) * errors)
        z = NormalDist().inv_cdf(1 - NormalDist().cdf(-z) / max(1, is_near.sum()))
        # A line with `at` needs the room of its own interval too.
        levels = self._by_inequality([float(own.line.confidence or 0) for own in self.blocks], float)
        asked = np.array([NormalDist().inv_cdf((1 + level) / 2) for level in levels])
        slack = self._slack(outputs).clip(0)
        margin = margins(errors * (z + (asked - 1).clip(0)), 1, slack, _MOST_SLACK)
        spare = 2 * (_MOST_SLACK * slack - margin)
        return np.asarray((margin + np.maximum(optimism, np.minimum(0, optimism + spare))) * self.is_required)

    def roomy_in_scores(self, outputs: Floats) -> list[st.Statement]:
        """The linear lines on scores that keep the first margin inside all their bounds.

        The interval of `check` allows for any spread of the scores, and is about twice as wide as theirs.
        """
        is_roomy = self.excess(self.totals(outputs)) <= -MARGINS[0] * self.errors(outputs)
        is_roomy &= self.is_linear & (self.output == SCORES)
        ends = list(accumulate(block.form.size for block in self.blocks))
        by_block = zip(self.blocks, np.split(is_roomy, ends), strict=False)
        return [block.line.statement for block, own in by_block if own.all()]

    def _slack(self, outputs: Floats) -> Floats:
        """Half of the room between each inequality and the nearest opposite one; infinite without one."""
        totals = self.totals(outputs)
        gradient = self.gradient(totals)
        products = (gradient @ self._products @ gradient.T).toarray()
        sizes = np.sqrt(products.diagonal().clip(1e-300))
        is_opposite = (products / sizes / sizes[:, None] < _OPPOSITE) & self.is_required
        is_opposite &= self.output == self.output[:, None]
        rooms = -self.excess(totals) / sizes
        return np.asarray(sizes * (rooms + np.where(is_opposite, rooms, np.inf).min(axis=1)) / 2)

    @cached_property
    def _products(self) -> Any:
        return self.sums @ self.sums.T

    def errors(self, outputs: Floats) -> Floats:
        """The standard error of each inequality.

        A row's influence is its slope times its output. In a line of fixed means, the rows with slopes of one
        sign make such a mean, and the output is taken from it.
        """
        slopes = sparse.coo_array(self.gradient(self.totals(outputs)) @ self.sums)
        values = outputs[self.output[slopes.row], slopes.col]
        side = 2 * slopes.row + (slopes.data > 0)
        sizes = np.bincount(side, slopes.data)
        means = np.bincount(side, slopes.data * values) / np.where(sizes, sizes, 1)
        is_centred = self._by_inequality([block.has_fixed_means for block in self.blocks], bool)
        influences = slopes.data * (values - means[side] * is_centred[slopes.row])
        return standard_errors(sparse.csr_array((influences, slopes.coords), slopes.shape), self.people)


def unsteered(lines: Sequence[Line], strategy: Strategy) -> Iterator[Diagnostic]:
    """A note for each line that is only judged."""
    for line in _claims(lines, strategy):
        if reason := beyond_sums(line):
            message = f"this line cannot steer the search, since {reason}"
            yield diagnose(Code.SEARCH_NARROWED, message, line.statement.span, _ONLY_JUDGED)


def _claims(lines: Sequence[Line], strategy: Strategy) -> list[Line]:
    return [
        replace(line, measures=(strategy.in_line(line.measures[0]),))
        for line in lines
        if isinstance(line.statement, st.Require)
    ]


def _block(line: Line, expansion: Expansion, lineariser: Lineariser, rows: Rows) -> _Block:
    try:
        system = lineariser.inequalities(expansion)
    except InputError:
        # A new lineariser has no sums but this line's.
        own = Lineariser(rows.table, rows.weights(), [expansion.line])
        return _Block(line, own.curved(expansion), is_linear=False)
    offsets = system.offset + _STRICTNESS * np.where(system.is_strict, 1, -1)
    return _Block(line, Curved(system.on_decisions, system.matrix, len(offsets), offsets.__add__), True)


def _lines_for(share: Share | None) -> list[Line]:
    """A preference for the share that a quantile means to approve. Ties would let a constant approve all."""
    if share is None:
        return []
    # The quantile of a new batch should fall among the same total, so the share stays off its level.
    ends = (-1.5, -0.5) if share.is_strict else (0.5, 1.5)
    least, most = (Fraction(1 - share.refused + end * _SHARE_TOLERANCE) for end in ends)
    rate = sx.Measure("mean", ACCEPTED, sx.TRUE)
    statement = st.Require(rate, weight=sx.number(REQUIRED))
    return [Line(statement, (rate,), bounds=(Bound(">=", least), Bound("<=", most)))]
