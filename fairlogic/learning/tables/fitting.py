"""Fits a card to one part of a table, by annealing on its targets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from fairlogic.constraints.row_kinds import numbered
from fairlogic.learning.settings import ANNEALING
from fairlogic.learning.steering import DECISIONS, SCORES
from fairlogic.learning.tables.annealing import Annealer, Problem, empty_card, pool_of
from fairlogic.learning.tables.binning import LEAST_SUPPORT
from fairlogic.learning.tables.cards import STEPS, CardRule, PointsCard
from fairlogic.learning.tables.clause_pool import searched_bodies
from fairlogic.learning.tables.costs import card_cost
from fairlogic.learning.tables.literals import Body, Grid
from fairlogic.learning.tables.state import Card, Costs, Link, Units
from fairlogic.learning.tables.targets import Targets
from fairlogic.learning.tables.task import Part, TableTask
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext

# No rule is made for fewer rows than this, unless they are a twentieth of the table.
_FEWEST_ROWS = 20
# The points of a rule, where only decisions matter.
_MOST_POINTS = 12
# Where the scores matter, the standard deviation of their aims is at least so many points.
_POINTS_PER_DEVIATION = 3.5
# From so many rows on, the accuracy counts as much as the scores' error.
_ROWS_FOR_ACCURACY = 5000
# A narrow band of a column can pick out a few lucky rows.
_ROWS_FOR_SLIVER = 3
# The likelihood takes no score for certain.
_LEAST_CHANCE = 0.02


class Fit:
    """One part's targets, and its card so far. `effort` is 1 for the model's trees, and less for a fold's."""

    def __init__(self, task: TableTask, effort: float, part: Part, context: RunContext) -> None:
        self._task = task
        self._part = part
        self._rng = np.random.default_rng([context.seed, len(part.rows), part.rows[0]])
        self.targets = targets = Targets.of(task, part, effort, context, self._rng)
        deviation = np.sqrt(targets.mass @ targets.aims(np.zeros(len(task.cells.scale))) ** 2)
        self._step = next((own for own in STEPS if own * _POINTS_PER_DEVIATION <= deviation), STEPS[-1])
        self._problem = _problem(targets, part, self._step)
        self._bodies: Sequence[Body] | None = targets.seeds if task.settings.method == ANNEALING else None
        self._card = self._first_card()
        # How far the card misses each inequality on the rows that it was fitted to.
        self.excess = np.zeros(len(task.cells.scale))

    def _first_card(self) -> Card:
        settings = self._task.settings
        start = int(self.targets.mass @ self.targets.labels / float(self._step))
        if self._task.is_scale_free:
            start = int(self._problem.units.cut.max()) - int(self._problem.gain.sum() < 0)
        return empty_card(settings.max_rules - 1, settings.max_literals, start)

    @property
    def unit_count(self) -> int:
        """How many kinds of row a move has to look at."""
        return len(self._problem.units.cut)

    def anneal(self, tightening: Floats, heats: Iterable[float], context: RunContext) -> None:
        """Anneal the card so far, to stay this far inside each inequality."""
        settings = self._task.settings
        targets = self.targets
        if self._bodies is None:
            errors = targets.mass * targets.aims(tightening)
            self._bodies = searched_bodies(targets.grid, errors, settings, context, self._rng)
        pool = pool_of(self._bodies, settings.max_literals, builds=settings.method == ANNEALING)
        _, multipliers = targets.plug_in(tightening)
        best = Annealer(self._problem, self._card, tightening, multipliers).run(heats, pool, self._rng)
        self._card = best.card
        self.excess = self._task.cells.excess(best.sums)

    @property
    def cost(self) -> float:
        """What the card is charged for being hard to read, as a share of the fit."""
        return float(card_cost(self._problem.grid, self._problem.costs, self._card))

    @property
    def card(self) -> PointsCard:
        """The best card so far, with its rules in the order of their columns."""
        task = self._task
        arrays = self._card
        points: Counter[Body] = Counter()
        start = int(arrays.start[0])
        for rule in np.flatnonzero(arrays.points):
            literals = zip(arrays.columns[rule].tolist(), arrays.members[rule].tolist(), strict=True)
            points[_simplest(literals)] += int(arrays.points[rule])
        for body in list(points):
            opposite = self._opposite(body)
            if opposite and self._reads_better(body, points[body] - points[opposite], opposite in points):
                start += points[body]
                points[opposite] -= points.pop(body)
        rules = [
            CardRule([(self._part.columns[column].bins, members) for column, members in body], points[body])
            for body in sorted(points)
            if points[body]
        ]
        card = PointsCard(rules, base=(2 * start + 1) * self._step / 2, step=self._step)
        if not task.is_scale_free:
            return card
        rows = self._part.rows
        return card.calibrated(task.strategy.only_cut or 0.5, rows, task.labels[rows], self.targets.mass)

    def _opposite(self, body: Body) -> Body | None:
        """The other side of a single test, if the column has no blanks. Points can move to it."""
        (place, members), *others = body
        column = self._part.columns[place]
        if others or not column.may_negate or (column.bins.codes == column.bins.missing).any():
            return None
        return ((place, column.bins.known & ~members),)

    def _reads_better(self, body: Body, lead: int, has_opposite: bool) -> bool:
        """Whether the points of a test should move to its opposite. `lead` is how many more the test has.

        The better side then gets the points, so a blank in a new row gains nothing.
        """
        ((place, members),) = body
        bins = self._part.columns[place].bins
        return lead <= 0 and bool(has_opposite or bins.source.is_ordered or members >> len(bins.listed))


def _simplest(literals: Iterable[tuple[int, int]]) -> Body:
    """The body of these literals, without any that is unused or that another implies."""
    used = {(column, members) for column, members in literals if members}
    implied = {wide for wide in used for own in used - {wide} if own[0] == wide[0] and not own[1] & ~wide[1]}
    # A band reads best from its lower end.
    return tuple(sorted(used - implied, key=lambda literal: (literal[0], literal[1] & 1, literal[1])))


def _problem(targets: Targets, part: Part, step: Fraction) -> Problem:
    task = targets.task
    score_weight = _score_weight(targets)
    link = _link(task, step, score_weight)
    cuts = np.searchsorted(link.scores, task.strategy.cuts[part.rows]) - 1
    alike = numbered(np.column_stack([targets.grid.codes, targets.cell, cuts]))
    # Units of like labels lie together, so that a move passes quickly over those that it cannot turn.
    order = np.argsort(np.bincount(alike, targets.expected) / np.bincount(alike), kind="stable")
    unit = np.argsort(order)[alike]
    _, first = np.unique(unit, return_index=True)

    def by_unit(values: Floats) -> Floats:
        sums = [np.bincount(unit, targets.mass * own) for own in values]
        return np.array(sums, np.float64).reshape(-1, len(first))

    is_free = np.isnan(targets.fixed)
    gains = targets.gains(targets.labels) * task.minds_decisions
    share, gain, wins = by_unit(np.array([np.ones(len(unit)), gains, is_free[SCORES] * targets.labels]))
    return Problem(
        grid=Grid.of(part.columns, part.rows[first]),
        units=Units(cuts[first].astype(np.int16), targets.cell[first], share, by_unit(is_free * 1.0), wins),
        link=link,
        score_weight=score_weight,
        costs=_costs(targets, _MOST_POINTS if task.is_scale_free else int(1 / step), score_weight),
        warmth=min(1.0, 8 * task.variance),
        cells=task.cells,
        gain=gain,
        surprise=by_unit(targets.surprise) / share,
        fixed_sums=targets.sums(np.nan_to_num(targets.fixed)),
    )


def _score_weight(targets: Targets) -> float:
    """How much the scores' error counts beside the accuracy.

    On few rows it is the steadier guide to good decisions, unless the constraints turn many of them.
    """
    task = targets.task
    if not task.minds_decisions or SCORES in task.cells.constraints.output or not task.minds_scores:
        return 1.0
    free, bound = (targets.plug_in(np.full(len(task.cells.scale), room))[0] for room in (-np.inf, 0))
    turned = float(targets.mass @ (free[DECISIONS] != bound[DECISIONS]))
    return 1 / float(np.clip(targets.size / _ROWS_FOR_ACCURACY + 5 * turned + targets.trust, 0.2, 1))


def _link(task: TableTask, step: Fraction, weight: float) -> Link:
    """The score of each total lies midway between two multiples of the step."""
    scores = ((np.arange(-1, int(1 / step) + 1) + 0.5) * float(step)).clip(0, 1).round(9)
    if not task.settings.by_likelihood:
        return Link(scores, -weight * scores**2, 2 * weight * scores, task.minds_scores)
    chances = scores.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    # Halved, it is near the squared error.
    half = weight / 2
    return Link(scores, half * np.log(1 - chances), half * np.log(chances / (1 - chances)), task.minds_scores)


def _costs(targets: Targets, most_points: int, score_weight: float) -> Costs:
    settings = targets.task.settings
    # What a literal can win by luck: little on the trees' estimates, and two rows on the labels themselves.
    luck = min((0.2 + 2 * targets.trust) / targets.size, 0.01)
    # A graded label's error counts in parts of its variance.
    unit = (1.0 if targets.task.is_binary else 4 * targets.task.variance) * score_weight**0.5
    return Costs(
        rule=unit * settings.priors.rules / 100,
        literal=unit * (settings.literal_cost + luck),
        detail=unit * luck / 2,
        threshold=unit * settings.priors.thresholds / 100,
        signs=unit * settings.priors.signs / 100,
        sliver=unit * min(_ROWS_FOR_SLIVER / targets.size, 0.01),
        least_support=max(LEAST_SUPPORT, min(_FEWEST_ROWS / targets.size, 0.05)),
        most_points=most_points,
    )
