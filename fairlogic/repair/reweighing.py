"""`reweigh`: the user's own kind of model learns the best decisions that meet the policy.

A teacher estimates each row's chance of the label, and what approving it adds to each constraint. Lagrange
multipliers turn the constraints into a cut-off for each row. The user's model is then trained on each row
twice, once with each label, weighted so that its one cut-off falls where the row's own would. It never
follows exactly, so it is measured, and the multipliers are set again for what it really does.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, logit

from fairlogic.measures.expansion import Expansion
from fairlogic.repair.constraints import Constraint, tangents
from fairlogic.repair.means import Decided, Mean
from fairlogic.repair.multipliers import multipliers_for
from fairlogic.runtime.arrays import Flags, Floats

# The room to leave, in standard errors of the rows that will judge the model.
_MARGIN = 1.25
_MARGIN_IF_MEMORISING = 2.0
# The margin takes at most this share of the way from the bound to equal treatment.
_MOST_OF_ROOM = 0.8
# A model is close enough to its aim within this share of the margin.
_TOLERANCE = 0.15
_OVERSHOOT = 0.5
_MOST_ROUNDS = 12
_MOST_NEW_CONSTRAINTS = 12
_BISECTIONS = 3
_TEMPERATURE = 0.04
_LEAST_CHANCE = 1e-4
_LEAST_CUT = 5e-3


class Student(Protocol):
    """The user's kind of model, with the rows that `repair` may learn from."""

    weights: Floats
    labels: Flags
    # The rows on which a model's accuracy is measured.
    is_choosing: Flags
    # The share of rows that the given model approves, and whether the policy fixes that share.
    share: float
    is_share_fixed: bool
    # How many rows will judge the model that is chosen.
    judging_rows: int

    def expected(self, values: Floats, reads: Mean | None = None) -> Floats:
        """For each row, the mean of `values` among rows that the model may not tell from it."""

    def train(self, chances: Floats, is_learned: Flags) -> Any:
        """A model that has learned to give these chances of the label, from some of the rows."""

    def decide(self, model: Any) -> tuple[Flags, Decided]:
        """A model's decision for each row, and the rows with its outputs."""

    def expand(self, decided: Decided) -> Sequence[Expansion]:
        """The lines that can be steered, over these rows."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """A trained model. `miss` is how far it is from its aims, in margins; at 0 or below it has met them."""

    model: Any
    accuracy: float
    share: float
    miss: float


@dataclass(frozen=True, eq=False)
class _Lesson:
    """What a model is taught. Each row's cut-off is raised by its price, which the multipliers set.

    `level` is the logit of the chance that is taught for a row on its cut-off.
    """

    multipliers: Mapping[Hashable, float]
    prices: Floats
    level: float


@dataclass(frozen=True, eq=False)
class _Trial:
    """A model, what it was taught, and what it then did."""

    model: Any
    lesson: _Lesson
    # The teacher's margins, shifted to approve the same share as the model; and the level that undoes that.
    margins: Floats
    better_level: float
    decisions: Flags
    decided: Decided


class Reweigher:
    """Tries models one after another. `attempts` may be read at any moment, even after Ctrl-C."""

    def __init__(self, student: Student, min_accuracy: float) -> None:
        self.attempts: list[Attempt] = []
        # Whether the model answers rows that it has learned from unlike others, as a deep forest does.
        self.memorises = False
        self._student = student
        self._min_accuracy = min_accuracy
        self._shares = student.weights / student.weights.sum()
        self._trials: list[_Trial] = []
        self._constraints: dict[Hashable, Constraint] = {}
        self._margins: dict[Hashable, float] = {}
        # How far the model moves for each step that the teacher takes.
        self._following = 1.0

    def rounds(self) -> Iterator[None]:
        """Train a model for each round, and pause after it."""
        student = self._student
        self._chances = student.expected(student.labels.astype(np.float64)).clip(
            _LEAST_CHANCE, 1 - _LEAST_CHANCE
        )
        self._temperature = _TEMPERATURE * max(float(self._chances.std()), 0.01)
        self._cut = float(
            np.clip(self._quantile(self._chances, 1 - student.share), _LEAST_CUT, 1 - _LEAST_CUT)
        )
        self._try(_Lesson(multipliers={}, prices=np.zeros(len(self._chances)), level=float(logit(self._cut))))
        yield
        while len(self._trials) < _MOST_ROUNDS and not self._is_settled():
            self._step(easing=0.0)
            yield
        if len(self._trials) > 1:
            yield from self._undo_overshoot()
            yield from self._fill_frontier()

    def _step(self, easing: float) -> None:
        """Go on from the model that is nearest to the aims, and note how well it follows.

        `easing` loosens each line's aim by that share of the first model's worst miss.
        """
        lines = np.array([constraint.line for constraint in self._constraints.values()])
        first_excesses = self._excesses(self._trials[0])
        aims = easing * np.array([first_excesses[lines == line].max(initial=0) for line in lines])
        margins = np.array(list(self._margins.values()))
        distances = [abs(((self._excesses(trial) - aims) / margins).max()) for trial in self._trials]
        start = self._trials[int(np.argmin(distances))]
        constraints = list(self._constraints.values())
        slopes = np.column_stack([self._slopes(constraint, start.decided) for constraint in constraints])
        self._try(self._lesson(start, slopes, (aims - self._excesses(start)) / self._following))

        end = self._trials[-1]
        taught = (self._approval(end) - self._approval(start)) @ slopes
        moved = [
            constraint.excess(end.decided) - constraint.excess(start.decided) for constraint in constraints
        ]
        following = float(np.clip(taught @ moved / (taught @ taught + 1e-12), 0.3, 3.0))
        if np.array_equal(end.decisions, start.decisions):
            # Many equal rows turn only together, so a short step may move nothing.
            self._following /= 2
        elif abs(((self._excesses(end)[: len(aims)] - aims) / margins).max()) >= min(distances):
            # The next step starts from the same model, so it must be a shorter one.
            self._following = 1.5 * max(following, self._following)
        else:
            self._following = float(np.sqrt(following * min(self._following, 1.0)))

    def _undo_overshoot(self) -> Iterator[None]:
        """A model may follow in leaps. Try halfway between the nearest on each side of the aims."""
        for _ in range(_BISECTIONS):
            misses = np.array([tried.miss for tried in self.attempts])
            if misses.min() > 0 or misses.max() <= 0 or misses[misses <= 0].max() > -_OVERSHOOT:
                return
            self._try_between(
                *(np.where(side, np.abs(misses), np.inf).argmin() for side in (misses <= 0, misses > 0))
            )
            yield

    def _fill_frontier(self) -> Iterator[None]:
        """Try eased aims. If the real ones cost too much, close in on the fairest model that does not."""
        for easing in (2 / 3, 1 / 3):
            self._following = 1.0
            self._step(easing)
            yield
        for _ in range(_BISECTIONS):
            misses = np.array([tried.miss for tried in self.attempts])
            accuracies = np.array([tried.accuracy for tried in self.attempts])
            affordable = np.where(accuracies >= self._min_accuracy, misses, np.inf)
            if not 0 < affordable.min() < np.inf or misses.min() == affordable.min():
                return
            self._try_between(
                affordable.argmin(), np.where(misses < affordable.min(), accuracies, 0).argmax()
            )
            yield

    def _try_between(self, first: np.intp, second: np.intp) -> None:
        one = self._trials[first].lesson
        other = self._trials[second].lesson
        prices = (one.prices + other.prices) / 2
        if not any(np.array_equal(prices, trial.lesson.prices) for trial in self._trials):
            self._try(_Lesson(other.multipliers, prices, (one.level + other.level) / 2))

    def _try(self, lesson: _Lesson) -> None:
        """Train a model, and measure it."""
        student = self._student
        is_first = not self._trials
        own_cuts = np.clip(self._cut + lesson.prices, _LEAST_CUT, 1 - _LEAST_CUT)
        # A price beyond the ends of the scale still counts, as if the scale went on.
        overflow = (self._cut + lesson.prices - own_cuts) / self._temperature
        above_cut = logit(self._chances) - logit(own_cuts) - overflow
        is_learned = ~student.is_choosing | (not is_first and not self.memorises)
        model = student.train(expit(above_cut + lesson.level), is_learned)
        decisions, decided = student.decide(model)
        refused = 1 - self._shares @ decisions
        shift = self._quantile(above_cut, refused)
        if is_first:
            differs = decisions != (above_cut > shift)
            self.memorises = bool(
                differs[student.is_choosing].mean() > 1.5 * differs[is_learned].mean() + 0.01
            )
        if self.memorises:
            decided = decided.keeping(student.is_choosing)
        margins = self._chances - self._cut - lesson.prices
        trial = _Trial(
            model=model,
            lesson=lesson,
            margins=margins - self._quantile(margins, refused),
            better_level=lesson.level + (0.0 if student.is_share_fixed else float(np.clip(shift, -1, 1))),
            decisions=decisions,
            decided=decided,
        )
        self._watch(decided)
        self._trials.append(trial)
        self.attempts = list(map(self._attempt, self._trials))

    def _quantile(self, values: Floats, level: float) -> float:
        return float(np.quantile(values, np.clip(level, 0, 1), weights=self._shares, method="inverted_cdf"))

    def _watch(self, decided: Decided) -> None:
        """Renew the tangents of the known constraints, and add those that this model breaks most."""
        broken = []
        for key, constraint in tangents(self._student.expand(decided), decided):
            margin = self._margin(constraint, decided)
            if key in self._constraints:
                self._constraints[key] = constraint
                self._margins[key] = margin
            elif (miss := constraint.excess(decided) / margin + 1) > _TOLERANCE:
                broken.append((miss, key, constraint, margin))
        broken.sort(key=lambda entry: -entry[0])
        for _, key, constraint, margin in broken[:_MOST_NEW_CONSTRAINTS]:
            self._constraints[key] = constraint
            self._margins[key] = margin

    def _margin(self, constraint: Constraint, decided: Decided) -> float:
        """The room to leave, so that the constraint holds on the rows that judge and on new ones."""
        error = constraint.standard_error(decided) * np.sqrt(
            decided.rows.table.height / self._student.judging_rows
        )
        margin = ((_MARGIN_IF_MEMORISING if self.memorises else _MARGIN) + constraint.doubt) * error
        # If all its means were equal, the excess would be this.
        level = np.mean([decided.read(mean).value for mean in constraint.slopes])
        room = -(constraint.constant + level * sum(constraint.slopes.values()))
        if len(constraint.slopes) > 1 and room > 0:
            margin = min(margin, _MOST_OF_ROOM * room)
        return max(float(margin), 1e-9)

    def _misses(self, trial: _Trial) -> dict[Hashable, float]:
        """How far a model is beyond each aim, in margins."""
        return {
            key: constraint.excess(trial.decided) / self._margins[key] + 1
            for key, constraint in self._constraints.items()
        }

    def _excesses(self, trial: _Trial) -> Floats:
        """The same in the lines' own units."""
        return np.array([miss * self._margins[key] for key, miss in self._misses(trial).items()])

    def _attempt(self, trial: _Trial) -> Attempt:
        student = self._student
        is_right = trial.decisions == student.labels
        return Attempt(
            model=trial.model,
            accuracy=float(np.average(is_right, weights=student.weights * student.is_choosing)),
            share=float(self._shares @ trial.decisions),
            miss=max(self._misses(trial).values(), default=0.0) - _TOLERANCE,
        )

    def _is_settled(self) -> bool:
        """Whether the last model meets every aim, and pays for no more than that."""
        last = self._trials[-1]
        priced = [miss for key, miss in self._misses(last).items() if last.lesson.multipliers.get(key, 0) > 0]
        is_tight = max(priced, default=0.0) >= -2 * _TOLERANCE
        return self.attempts[-1].miss <= 0 and (
            is_tight or sum(tried.miss <= 0 for tried in self.attempts) > 2
        )

    def _approval(self, trial: _Trial) -> Floats:
        """Each row's share of all rows, as far as the teacher approves it."""
        return np.asarray(self._shares * expit(trial.margins / self._temperature))

    def _lesson(self, start: _Trial, slopes: Floats, moves: Floats) -> _Lesson:
        """The lesson in which the teacher's constraints have moved this far from where they were."""
        keys: list[Hashable] = list(self._constraints)
        approval = self._approval(start)
        limits = approval @ slopes + moves
        if self._student.is_share_fixed:
            keys.append("share")
            slopes = np.column_stack([slopes, np.ones(len(slopes))])
            limits = np.append(limits, approval.sum())
        solved = multipliers_for(
            gains=self._chances - self._cut,
            slopes=slopes,
            limits=limits,
            shares=self._shares,
            temperature=self._temperature,
            start=np.array([start.lesson.multipliers.get(key, 0.0) for key in keys]),
            is_equation=np.array([key == "share" for key in keys]),
        )
        return _Lesson(dict(zip(keys, solved.tolist(), strict=True)), slopes @ solved, start.better_level)

    def _slopes(self, constraint: Constraint, decided: Decided) -> Floats:
        """What approving each row is expected to add to the constraint, for each unit of its share."""
        every_row = decided.of_every_row
        slopes = np.zeros(len(self._shares))
        for mean, slope in constraint.slopes.items():
            read = every_row.read(mean)
            slopes += (
                slope * self._student.expected(read.effect, mean) * self._student.weights.sum() / read.mass
            )
        return slopes
