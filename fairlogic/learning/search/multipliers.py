"""What each constraint on decisions costs in accuracy: its Lagrange multiplier.

The best decisions under the constraints accept a row when E[merit - Σ_k μ_k·slope_k | x] > 0, where a
row's merit is 2·(label - cut-off).
A small forest estimates those expectations. A list of rules could not: one grown without the
multipliers has no way to meet the constraints but to give up, which would make them seem too dear.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices

_TREES = 16
_LEAVES = 150
_ASCENT_STEPS = 60


@dataclass(frozen=True, eq=False)
class MultiplierEstimator:
    """A forest's expectations for each row, from which the multipliers for any bounds follow."""

    # E[merit | x], by row.
    merit: Floats
    # E[slope_k | x], by row and constraint.
    slopes: Floats
    # What a row's acceptance really adds to each constraint.
    effects: Floats
    # The root mean square of each constraint's slopes.
    spread: Floats

    @staticmethod
    def fit(codes: Any, merit: Floats, mass: Floats, cell: Indices, slopes: Floats) -> MultiplierEstimator:
        """Fit the forest to the rows' bins. `merit` is by row, and `slopes` by constraint and cell."""
        from sklearn.ensemble import RandomForestRegressor

        row_slopes = slopes[:, cell].T
        spread = np.sqrt(np.maximum(mass @ row_slopes**2, 1e-12))
        # Scaled so that the label and all the slopes together count alike in the splits.
        scale = 1 / (spread * np.sqrt(len(spread)))
        targets = np.column_stack([merit, row_slopes * scale])
        forest = RandomForestRegressor(
            _TREES, max_leaf_nodes=_LEAVES, min_samples_leaf=10, max_features=0.5, random_state=0
        )
        expected = forest.fit(codes, targets, mass * len(mass)).predict(codes)
        return MultiplierEstimator(
            merit=expected[:, 0],
            slopes=expected[:, 1:] / scale,
            effects=row_slopes * mass[:, None],
            spread=spread,
        )

    def multipliers(self, offsets: Floats, ceiling: Floats) -> Floats:
        """The multipliers, each from 0 to its `ceiling`, by ascent on the dual.

        Decisions jump, so the ascent uses only each excess's sign, with strides that halve on a turn.
        """
        multipliers = np.zeros(len(offsets))
        last_signs = np.zeros(len(offsets))
        strides = 0.05 / self.spread
        for _ in range(_ASCENT_STEPS):
            is_accepted = self.merit > self.slopes @ multipliers
            excess = is_accepted @ self.effects + offsets
            signs = np.sign(excess) * ((excess > 0) | (multipliers > 0))
            agreement = signs * last_signs
            strides = strides * np.select([agreement > 0, agreement < 0], [1.05, 0.5], 1)
            violated = max(1, (signs > 0).sum())
            multipliers = np.clip(multipliers + strides * signs / np.sqrt(violated), 0, ceiling)
            last_signs = signs
        return multipliers
