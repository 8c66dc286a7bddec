"""`reweigh`: the user's own kind of model learns the best outcomes that meet the policy.

A cross-fit estimator gives what each row's outcome adds to each constraint. Lagrange multipliers turn those
effects into targets, in the way of a `Shifter`. A model never follows its targets exactly, so it is measured,
and the multipliers are set again for what it really does.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from fairlogic.constraints.effects import Decided
from fairlogic.constraints.margins import margins
from fairlogic.constraints.tangents import Tangent, tangents
from fairlogic.repair.candidates import Candidate, Shifter, Targets
from fairlogic.repair.retrainer import Retrainer
from fairlogic.runtime.arrays import Floats

# The room to leave, in standard errors of the rows that will judge the model.
_MARGIN = 1.25
_MARGIN_IF_MEMORISING = 2.0
# The margin takes at most this share of the way from the bound to equal treatment.
_MOST_SLACK = 0.8
# A model is close enough to its aim within this share of the margin.
_TOLERANCE = 0.15
_OVERSHOOT = 0.5
_MOST_ROUNDS = 12
_MOST_NEW_CONSTRAINTS = 12
_BISECTIONS = 3


def secant_gain(gain: float, asked: Floats, moved: Floats, has_turned: bool, is_nearer: bool) -> float:
    """The next gain of a damped secant method with backtracking. A step asks for distance / gain.

    The gain is how far the model's constraints move for each unit that those of its targets do.
    The last step measures it by least squares, as s = asked·moved / asked·asked, within 0.3 to 3.
    The next gain is

        gain / 2              if no decision has turned: equal rows turn only together, so go further
        1.5·max(s, gain)      if the model is no nearer: the step is taken again, and shorter
        √(s·min(gain, 1))     otherwise
    """
    if not has_turned:
        return gain / 2
    secant = float(np.clip(asked @ moved / (asked @ asked + 1e-12), 0.3, 3.0))
    if not is_nearer:
        return 1.5 * max(secant, gain)
    return float(np.sqrt(secant * min(gain, 1.0)))


class Reweigher:
    """Tries models one after another. `candidates` may be read at any moment, even after Ctrl-C."""

    def __init__(self, retrainer: Retrainer, shifter: Shifter, min_accuracy: float) -> None:
        self.candidates: list[Candidate] = []
        self.shifter = shifter
        self._retrainer = retrainer
        self._min_accuracy = min_accuracy
        self._constraints: dict[Hashable, Tangent] = {}
        self._margins: dict[Hashable, float] = {}

    def rounds(self) -> Iterator[None]:
        """Train a model for each round, and pause after it."""
        self._try(self.shifter.first_targets())
        yield
        gain = 1.0
        while len(self.candidates) < _MOST_ROUNDS and not self._is_settled():
            gain = self._step(gain, easing=0.0)
            yield
        if len(self.candidates) > 1:
            yield from self._undo_overshoot()
            yield from self._fill_frontier()

    # Choosing the next targets

    def _step(self, gain: float, easing: float) -> float:
        """Go on from the model that is nearest to the aims, and give the gain for the next step.

        `easing` loosens each line's aim by that share of the first model's worst miss.
        """
        constraints = list(self._constraints.values())
        lines = np.array([constraint.line for constraint in constraints])
        first_excesses = self._excesses(self.candidates[0])
        aims = easing * np.array([first_excesses[lines == line].max(initial=0) for line in lines])
        units = np.array(list(self._margins.values()))

        def distance(candidate: Candidate) -> float:
            # Constraints that the step itself brings to light come last, and do not count.
            return float(abs(((self._excesses(candidate)[: len(aims)] - aims) / units).max()))

        start = min(self.candidates, key=distance)
        start_distance = distance(start)
        effects = [constraint.effects(start.decided, self._retrainer.expected) for constraint in constraints]
        slopes = np.column_stack(effects) * self._retrainer.weights.sum()
        limits = start.approval @ slopes + (aims - self._excesses(start)) / gain
        self._try(self.shifter.targets(start, list(self._constraints), slopes, limits))
        end = self.candidates[-1]
        moved = [
            constraint.excess(end.unbiased) - constraint.excess(start.unbiased) for constraint in constraints
        ]
        return secant_gain(
            gain,
            asked=(end.approval - start.approval) @ slopes,
            moved=np.array(moved),
            has_turned=not np.array_equal(end.outcomes, start.outcomes),
            is_nearer=distance(end) < start_distance,
        )

    def _is_settled(self) -> bool:
        """Whether the last model meets every aim, and pays for no more than that."""
        last = self.candidates[-1]
        binding = [
            miss for key, miss in self._misses(last).items() if last.targets.multipliers.get(key, 0) > 0
        ]
        is_tight = max(binding, default=0.0) >= -2 * _TOLERANCE
        met = sum(candidate.miss <= 0 for candidate in self.candidates)
        return last.miss <= 0 and (is_tight or met > 2)

    def _undo_overshoot(self) -> Iterator[None]:
        """A model may follow in leaps. Try halfway between the nearest on each side of the aims."""
        for _ in range(_BISECTIONS):
            by_nearness = sorted(self.candidates, key=lambda candidate: abs(candidate.miss))
            inside = [candidate for candidate in by_nearness if candidate.miss <= 0]
            outside = [candidate for candidate in by_nearness if candidate.miss > 0]
            if not inside or not outside or inside[0].miss > -_OVERSHOOT:
                return
            self._try_between(inside[0].targets, outside[0].targets)
            yield

    def _fill_frontier(self) -> Iterator[None]:
        """Try eased aims. If the real ones cost too much, close in on the fairest model that does not."""
        for easing in (2 / 3, 1 / 3):
            self._step(gain=1.0, easing=easing)
            yield
        for _ in range(_BISECTIONS):
            affordable = [
                candidate for candidate in self.candidates if candidate.accuracy >= self._min_accuracy
            ]
            if not affordable:
                return
            best = min(affordable, key=lambda candidate: candidate.miss)
            fairer = [candidate for candidate in self.candidates if candidate.miss < best.miss]
            if best.miss <= 0 or not fairer:
                return
            self._try_between(best.targets, max(fairer, key=lambda candidate: candidate.accuracy).targets)
            yield

    def _try_between(self, one: Targets, other: Targets) -> None:
        shifts = (one.shifts + other.shifts) / 2
        if not any(np.array_equal(shifts, tried.targets.shifts) for tried in self.candidates):
            self._try(Targets(other.multipliers, shifts, (one.level + other.level) / 2))

    def _try(self, targets: Targets) -> None:
        """Train a model, and measure every model against the constraints as they then stand."""
        newest = self.shifter.trained(targets, is_first=not self.candidates)
        self._watch(newest.unbiased)
        self.candidates = [
            replace(candidate, miss=max(self._misses(candidate).values(), default=0.0) - _TOLERANCE)
            for candidate in (*self.candidates, newest)
        ]

    # The constraints and their aims

    def _watch(self, decided: Decided) -> None:
        """Renew the tangents of the known constraints, and add those that this model breaks most.

        No constraint is dropped, so a group that was once treated badly is not forgotten.
        """
        broken = []
        for key, constraint in tangents(self._retrainer.expand(decided), decided):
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

    def _margin(self, constraint: Tangent, decided: Decided) -> float:
        """The room to leave, so that the constraint holds on the rows that judge and on new ones."""
        scale = np.sqrt(decided.rows.table.height / self._retrainer.judging_rows)
        z = (_MARGIN_IF_MEMORISING if self.shifter.memorises else _MARGIN) + constraint.doubt
        slack = constraint.slack(decided)
        # Misses are counted in margins, so even a constraint with no slack needs one.
        margin = margins(
            scale * constraint.standard_error(decided), z, slack if slack > 0 else np.inf, _MOST_SLACK
        )
        return max(float(margin), 1e-9)

    def _misses(self, candidate: Candidate) -> dict[Hashable, float]:
        """How far a model is beyond each aim, in margins."""
        return {
            key: constraint.excess(candidate.unbiased) / self._margins[key] + 1
            for key, constraint in self._constraints.items()
        }

    def _excesses(self, candidate: Candidate) -> Floats:
        """The same in the lines' own units."""
        return np.array([miss * self._margins[key] for key, miss in self._misses(candidate).items()])
