"""Targets for a regressor: it learns the values with the least error that meet the policy.

Under a deviance with the variance function V, the best such value for a row whose plain one is m is

    m - V(m)·s

to first order, where s is the row's effects on the constraints, summed by their multipliers. So each label is
moved by that much: by a factor if no label is negative, and else by an amount. Their total stays as it was.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from fairlogic.predictors.losses import Loss
from fairlogic.repair.candidates import Candidate, Targets
from fairlogic.repair.retrainer import Retrainer
from fairlogic.runtime.arrays import Flags, Floats

# Constraints that no model can meet would ask for endless shifts. In logarithms, or in standard deviations.
_LARGEST_SHIFT = 3.0
_RIDGE = 1e-4
_LEAST_SHARE_OF_MEAN = 0.1
# A model memorises if its error on new rows is this many times that on its own.
_MEMORISING = 1.25


class ValueShifter:
    """The `Shifter` of a regressor. Shifts are in units of `_step`, as the rows' effects are."""

    def __init__(self, retrainer: Retrainer, loss: Loss) -> None:
        self.memorises = False
        self._retrainer = retrainer
        self._loss = loss
        self._labels = labels = retrainer.labels
        self._shares = retrainer.weights / retrainer.weights.sum()
        self._is_by_factor = bool(labels.min() >= 0)
        given = retrainer.values()
        mean = float(self._shares @ labels)
        self._plain = given.clip(min=_LEAST_SHARE_OF_MEAN * mean)
        self._variances = (self._plain / mean) ** loss.power if self._is_by_factor else np.ones(len(labels))
        # A power of two is added without rounding, so that equal effects come out equal.
        self._step = float(2 ** np.round(np.log2((given.std() or labels.std()) / 4)))

    def first_targets(self) -> Targets:
        return Targets({}, np.zeros(len(self._labels)))

    def targets(self, start: Candidate, keys: Sequence[Hashable], slopes: Floats, limits: Floats) -> Targets:
        masses = self._shares * self._variances
        centred = slopes - masses @ slopes / masses.sum()
        # The dual is the least ½·λᵀGλ + limits·λ for λ >= 0, which is a least-squares problem in G's root.
        gram = centred.T @ (masses[:, None] * centred)
        root = np.linalg.cholesky(gram + np.diag(_RIDGE * np.diag(gram) + 1e-30))
        multipliers, _ = nnls(root.T, -solve_triangular(root, limits, lower=True))
        return Targets(dict(zip(keys, multipliers.tolist(), strict=True)), centred @ multipliers)

    def trained(self, targets: Targets, is_first: bool) -> Candidate:
        retrainer = self._retrainer
        is_choosing = retrainer.is_choosing
        model = retrainer.train_on_values(self._moved_labels(targets.shifts), ~is_choosing)
        values, decided = retrainer.evaluate(model, self._step)

        def on(rows: Flags) -> tuple[Floats, Floats, Floats]:
            return self._labels[rows], values[rows], self._shares[rows]

        if is_first:
            new, own = (self._loss.error(*on(rows)) for rows in (is_choosing, ~is_choosing))
            self.memorises = new > _MEMORISING * own
        return Candidate(
            model=model,
            targets=targets,
            outcomes=values,
            decided=decided,
            unbiased=decided.keeping(is_choosing) if self.memorises else decided,
            accuracy=self._loss.explained(*on(is_choosing)),
            approval=-self._shares * self._variances * targets.shifts,
        )

    def _moved_labels(self, shifts: Floats) -> Floats:
        moves = -self._step * self._variances * shifts
        if not self._is_by_factor:
            most = _LARGEST_SHIFT * self._labels.std()
            return np.asarray(self._labels + moves.clip(-most, most))
        moved = self._labels * np.exp((moves / self._plain).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT))
        return np.asarray(moved * (self._shares @ self._labels) / (self._shares @ moved))
