"""What each requirement on decisions costs in accuracy: its Lagrange multiplier.

The best decisions under the requirements accept a row when E[2·label - 1 - Σ_k price_k·slope_k | x] > 0.
A small forest estimates those expectations. A list of rules could not: one grown without the
prices has no way to meet the requirements but to give up, which would overprice them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices

_TREES, _LEAVES, _STEPS = 16, 150, 60


@dataclass(frozen=True, eq=False)
class MultiplierEstimator:
    """`merit` and `slopes` are expected values; `effects` is what a row's acceptance adds to each line."""

    merit: Floats
    slopes: Floats
    effects: Floats
    spread: Floats

    @staticmethod
    def fitted(codes: Any, label: Floats, mass: Floats, cell: Indices, slopes: Floats) -> MultiplierEstimator:
        from sklearn.ensemble import RandomForestRegressor

        own = slopes[:, cell].T
        spread = np.sqrt(np.maximum(mass @ own**2, 1e-12))
        # Scaled so that the label and all the slopes together count alike in the splits.
        scale = 1 / (spread * np.sqrt(len(spread)))
        targets = np.column_stack([2 * label - 1, own * scale])
        forest = RandomForestRegressor(
            _TREES, max_leaf_nodes=_LEAVES, min_samples_leaf=10, max_features=0.5, random_state=0
        )
        expected = forest.fit(codes, targets, mass * len(mass)).predict(codes)
        return MultiplierEstimator(expected[:, 0], expected[:, 1:] / scale, own * mass[:, None], spread)

    def multipliers(self, offsets: Floats, ceiling: Floats) -> Floats:
        """Decisions jump, so the ascent uses only each excess's sign, with strides that halve on a turn."""
        prices, heading, strides = np.zeros(len(offsets)), np.zeros(len(offsets)), 0.05 / self.spread
        for _ in range(_STEPS):
            excess = (self.merit > self.slopes @ prices) @ self.effects + offsets
            signs = np.sign(excess) * ((excess > 0) | (prices > 0))
            strides = strides * np.select([signs * heading > 0, signs * heading < 0], [1.05, 0.5], 1)
            prices, heading = (
                np.clip(prices + strides * signs / np.sqrt(max(1, (signs > 0).sum())), 0, ceiling),
                signs,
            )
        return prices
