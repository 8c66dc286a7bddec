"""Numbers and ranks for things that are alike."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices


def fingerprints(columns: Any) -> Floats:
    """Two numbers for each column, equal only for equal columns."""
    return np.asarray(np.random.default_rng(0).random((2, columns.shape[0])) @ columns).T


def numbered(features: Floats) -> Indices:
    """A number for each row of `features`, shared by equal rows."""
    order = np.lexsort(features.T[::-1])
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum((features[order[1:]] != features[order[:-1]]).any(axis=1))
    return numbers


def ranks_within(groups: Indices, *keys: Floats) -> Indices:
    """Each item's place within its group, by the first key and then the next."""
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
