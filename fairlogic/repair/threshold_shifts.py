"""Targets for a classifier: it learns the best decisions that meet the policy.

A cross-fit estimator gives each row's chance p of the label. The multipliers give a shift s of the row's
threshold t. The model is trained towards

    logit(target) = logit(p) - logit(t + s) + level

so that its one threshold falls where the row's own would.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import expit, logit

from fairlogic.constraints.dual import Dual
from fairlogic.repair.candidates import Candidate, Targets
from fairlogic.repair.retrainer import Retrainer
from fairlogic.runtime.arrays import Floats

_TEMPERATURE = 0.04
_LEAST_CHANCE = 1e-4
_LEAST_THRESHOLD = 5e-3


class ThresholdShifter:
    """The `Shifter` of a classifier."""

    def __init__(self, retrainer: Retrainer) -> None:
        self.memorises = False
        self._retrainer = retrainer
        self._shares = retrainer.weights / retrainer.weights.sum()
        # The share of rows that the given model approves, and whether the policy fixes that share.
        share, self._is_share_fixed = retrainer.approved_share()
        chances = retrainer.expected(retrainer.labels.astype(np.float64))
        self._chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        self._temperature = _TEMPERATURE * max(float(self._chances.std()), 0.01)
        threshold = self._quantile(self._chances, 1 - share)
        self._threshold = float(np.clip(threshold, _LEAST_THRESHOLD, 1 - _LEAST_THRESHOLD))

    def first_targets(self) -> Targets:
        return Targets({}, np.zeros(len(self._chances)), float(logit(self._threshold)))

    def targets(self, start: Candidate, keys: Sequence[Hashable], slopes: Floats, limits: Floats) -> Targets:
        if self._is_share_fixed:
            keys = [*keys, "share"]
            slopes = np.column_stack([slopes, np.ones(len(slopes))])
            limits = np.append(limits, start.approval.sum())
        solved = Dual(self._chances - self._threshold, slopes, self._shares).multipliers(
            limits,
            self._temperature,
            start=np.array([start.targets.multipliers.get(key, 0.0) for key in keys]),
            is_equation=np.array([key == "share" for key in keys]),
        )
        return Targets(dict(zip(keys, solved.tolist(), strict=True)), slopes @ solved, start.corrected_level)

    def trained(self, targets: Targets, is_first: bool) -> Candidate:
        retrainer = self._retrainer
        is_choosing = retrainer.is_choosing
        # The first model leaves out the rows that choose, which shows whether it memorises.
        is_learned = ~is_choosing if is_first or self.memorises else np.ones_like(is_choosing)
        log_odds = self._log_odds(targets.shifts)
        model = retrainer.train(expit(log_odds + targets.level), is_learned)
        decisions, decided = retrainer.decide(model)

        share = float(self._shares @ decisions)
        model_cut = self._quantile(log_odds, 1 - share)
        if is_first:
            differs = decisions != (log_odds > model_cut)
            self.memorises = bool(differs[is_choosing].mean() > 1.5 * differs[is_learned].mean() + 0.01)
        surplus = self._chances - self._threshold - targets.shifts
        correction = 0.0 if self._is_share_fixed else float(np.clip(model_cut, -1, 1))
        return Candidate(
            model=model,
            targets=targets,
            outcomes=decisions,
            decided=decided,
            unbiased=decided.keeping(is_choosing) if self.memorises else decided,
            accuracy=float(
                np.average(decisions == retrainer.labels, weights=retrainer.weights * is_choosing)
            ),
            share=share,
            approval=self._shares * expit((surplus - self._quantile(surplus, 1 - share)) / self._temperature),
            corrected_level=targets.level + correction,
        )

    def _log_odds(self, shifts: Floats) -> Floats:
        """How far each row's chance is above its own threshold, in logits."""
        thresholds = self._threshold + shifts
        on_scale = np.clip(thresholds, _LEAST_THRESHOLD, 1 - _LEAST_THRESHOLD)
        # A shift beyond the ends of the scale still counts, as if the scale went on.
        overflow = (thresholds - on_scale) / self._temperature
        return np.asarray(logit(self._chances) - logit(on_scale) - overflow)

    def _quantile(self, values: Floats, level: float) -> float:
        return float(np.quantile(values, np.clip(level, 0, 1), weights=self._shares, method="inverted_cdf"))
