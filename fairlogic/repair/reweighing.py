"""`reweigh`: the user's own kind of model learns the best decisions that meet the policy.

A cross-fit estimator gives each row's chance p of the label, and what approving it adds to each constraint.
Lagrange multipliers turn those effects into a shift s of the row's threshold t. The model is trained towards

    logit(target) = logit(p) - logit(t + s) + level

so that its one threshold falls where the row's own would. It never follows exactly, so it is measured, and
the multipliers are set again for what it really does.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairlogic.constraints.dual import Dual
from fairlogic.constraints.effects import Decided
from fairlogic.constraints.margins import margins
from fairlogic.constraints.tangents import Tangent, tangents
from fairlogic.repair.retrainer import Retrainer
from fairlogic.runtime.arrays import Flags, Floats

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
_TEMPERATURE = 0.04
_LEAST_CHANCE = 1e-4
_LEAST_THRESHOLD = 5e-3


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


@dataclass(frozen=True, eq=False)
class Targets:
    """What a model is trained towards. `level` is the logit of the target of a row on its threshold."""

    multipliers: Mapping[Hashable, float]
    threshold_shifts: Floats
    level: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained model. `miss` is how far it is from its aims, in margins; at 0 or below it has met them."""

    model: Any
    targets: Targets
    decisions: Flags
    decided: Decided
    # The same on those rows alone that the model treats as it would new ones.
    unbiased: Decided
    accuracy: float
    share: float
    # Each row's share of all rows, as far as the targets approve it when they approve as many as the model.
    approval: Floats
    # The level at which the model would have approved as many as its targets.
    corrected_level: float
    miss: float = 0.0


class Reweigher:
    """Tries models one after another. `candidates` may be read at any moment, even after Ctrl-C."""

    def __init__(self, retrainer: Retrainer, min_accuracy: float) -> None:
        self.candidates: list[Candidate] = []
        # Whether the model answers rows that it has learned from unlike others, as a deep forest does.
        self.memorises = False
        self._retrainer = retrainer
        self._min_accuracy = min_accuracy
        self._shares = retrainer.weights / retrainer.weights.sum()
        self._constraints: dict[Hashable, Tangent] = {}
        self._margins: dict[Hashable, float] = {}

    def rounds(self) -> Iterator[None]:
        """Train a model for each round, and pause after it."""
        chances = self._retrainer.expected(self._retrainer.labels.astype(np.float64))
        self._chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        self._temperature = _TEMPERATURE * max(float(self._chances.std()), 0.01)
        threshold = self._quantile(self._chances, 1 - self._retrainer.share)
        self._threshold = float(np.clip(threshold, _LEAST_THRESHOLD, 1 - _LEAST_THRESHOLD))
        self._try(Targets({}, np.zeros(len(chances)), float(logit(self._threshold))))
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
        self._try(self._targets(start, slopes, (aims - self._excesses(start)) / gain))
        end = self.candidates[-1]
        moved = [
            constraint.excess(end.unbiased) - constraint.excess(start.unbiased) for constraint in constraints
        ]
        return secant_gain(
            gain,
            asked=(end.approval - start.approval) @ slopes,
            moved=np.array(moved),
            has_turned=not np.array_equal(end.decisions, start.decisions),
            is_nearer=distance(end) < start_distance,
        )

    def _targets(self, start: Candidate, slopes: Floats, moves: Floats) -> Targets:
        """The targets whose constraints have moved this far from where those of `start` were."""
        keys: list[Hashable] = list(self._constraints)
        limits = start.approval @ slopes + moves
        if self._retrainer.is_share_fixed:
            keys.append("share")
            slopes = np.column_stack([slopes, np.ones(len(slopes))])
            limits = np.append(limits, start.approval.sum())
        solved = Dual(self._chances - self._threshold, slopes, self._shares).multipliers(
            limits,
            self._temperature,
            start=np.array([start.targets.multipliers.get(key, 0.0) for key in keys]),
            is_equation=np.array([key == "share" for key in keys]),
        )
        return Targets(dict(zip(keys, solved.tolist(), strict=True)), slopes @ solved, start.corrected_level)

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
        shifts = (one.threshold_shifts + other.threshold_shifts) / 2
        if not any(np.array_equal(shifts, tried.targets.threshold_shifts) for tried in self.candidates):
            self._try(Targets(other.multipliers, shifts, (one.level + other.level) / 2))

    # Training and measuring

    def _try(self, targets: Targets) -> None:
        """Train a model, and measure every model against the constraints as they then stand."""
        newest = self._trained(targets)
        self._watch(newest.unbiased)
        self.candidates = [
            replace(candidate, miss=max(self._misses(candidate).values(), default=0.0) - _TOLERANCE)
            for candidate in (*self.candidates, newest)
        ]

    def _trained(self, targets: Targets) -> Candidate:
        retrainer = self._retrainer
        is_choosing = retrainer.is_choosing
        # The first model leaves out the rows that choose, which shows whether it memorises.
        is_first = not self.candidates
        is_learned = ~is_choosing if is_first or self.memorises else np.ones_like(is_choosing)
        log_odds = self._log_odds(targets.threshold_shifts)
        model = retrainer.train(expit(log_odds + targets.level), is_learned)
        decisions, decided = retrainer.decide(model)

        share = float(self._shares @ decisions)
        model_cut = self._quantile(log_odds, 1 - share)
        if is_first:
            differs = decisions != (log_odds > model_cut)
            self.memorises = bool(differs[is_choosing].mean() > 1.5 * differs[is_learned].mean() + 0.01)
        surplus = self._chances - self._threshold - targets.threshold_shifts
        correction = 0.0 if retrainer.is_share_fixed else float(np.clip(model_cut, -1, 1))
        return Candidate(
            model=model,
            targets=targets,
            decisions=decisions,
            decided=decided,
            unbiased=decided.keeping(is_choosing) if self.memorises else decided,
            accuracy=float(
                np.average(decisions == retrainer.labels, weights=retrainer.weights * is_choosing)
            ),
            share=share,
            approval=self._shares * expit((surplus - self._quantile(surplus, 1 - share)) / self._temperature),
            corrected_level=targets.level + correction,
        )

    def _log_odds(self, threshold_shifts: Floats) -> Floats:
        """How far each row's chance is above its own threshold, in logits."""
        thresholds = self._threshold + threshold_shifts
        on_scale = np.clip(thresholds, _LEAST_THRESHOLD, 1 - _LEAST_THRESHOLD)
        # A shift beyond the ends of the scale still counts, as if the scale went on.
        overflow = (thresholds - on_scale) / self._temperature
        return np.asarray(logit(self._chances) - logit(on_scale) - overflow)

    def _quantile(self, values: Floats, level: float) -> float:
        return float(np.quantile(values, np.clip(level, 0, 1), weights=self._shares, method="inverted_cdf"))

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
        z = (_MARGIN_IF_MEMORISING if self.memorises else _MARGIN) + constraint.doubt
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
