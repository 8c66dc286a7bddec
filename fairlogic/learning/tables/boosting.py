"""Cross-fitted estimates of a value from a row's bins, by boosted regression trees.

Each fold has its own trees, which learn from the other folds. They all grow together, and stop when the rows
that they have not seen stop gaining. They see the very bins that the rules do, and so are as blind.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairlogic.data.splits import dealt
from fairlogic.learning.tables.binning import MOST_BINS, Codes
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST

_FOLDS = 4
_TREES_PER_LOOK = 5
_PATIENCE = 5
_RATE = 0.15
_MOST_TREES = 200
# A tree's splits are chosen on a share of the rows and of the columns. On few rows a small one is smoother.
_SAMPLED_SHARES = (0.2, 0.6)
_ROWS_FOR_ALL = 8000
_MOST_SAMPLED_ROWS = 15_000
# Each leaf and each category is shrunk as if it had so many more rows, with no error.
_SHRINKAGE = 20.0
# An index that cannot be negative spares the kernel a test at each use.
_Unsigned = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Booster:
    """Estimates values for one set of rows. `weights` average 1. With less `effort` there are fewer trees."""

    codes: Codes
    missing: Indices
    is_ordered: Flags
    weights: Floats
    rng: np.random.Generator
    context: RunContext
    effort: float = 1.0
    units: Indices | None = None

    def estimates(self, values: Floats) -> Floats:
        """Each row's estimate by the trees that did not see it."""
        rows, width = self.codes.shape
        # A strided array would have the kernel compiled a second time.
        values = np.ascontiguousarray(values)
        fold_of = dealt(np.argsort(self.rng.permutation(rows)), _FOLDS, self.units)
        seen = [np.flatnonzero(fold_of != fold).astype(np.uint64) for fold in range(_FOLDS)]
        weights = np.array([self.weights * (fold_of != fold) for fold in range(_FOLDS)])
        fitted = np.repeat(weights @ values / weights.sum(axis=1), rows).reshape(_FOLDS, rows)
        depth = int(np.clip(np.log(rows / 100) / np.log(3.5) + 1, 2, 5))
        share = float(np.clip(rows / _ROWS_FOR_ALL, *_SAMPLED_SHARES))
        row_share = min(share, self.effort * _MOST_SAMPLED_ROWS / len(seen[0]))
        sums = np.zeros((2 << depth, width, MOST_BINS, 2))
        node_of = np.zeros(rows, np.uint8)
        splits = np.zeros((1 << depth, 2), np.uint64)
        order = np.zeros(MOST_BINS, np.int64)

        rate = _RATE / self.effort**0.5
        most_trees = _MOST_TREES * self.effort

        def unseen() -> Floats:
            return np.asarray(fitted[fold_of, np.arange(rows)].clip(values.min(), values.max()))

        best = unseen()
        errors = [self.weights @ (best - values) ** 2]
        while len(errors) <= most_trees / _TREES_PER_LOOK and np.argmin(errors) + _PATIENCE >= len(errors):
            for fold in np.tile(np.arange(_FOLDS), _TREES_PER_LOOK):
                sample = seen[fold].compress(self.rng.random(len(seen[fold])) < row_share)
                columns = self.rng.permutation(width)[: max(3, round(share * width))].astype(np.uint64)
                _add_tree(
                    self.codes, self.missing, self.is_ordered, columns, sample, values, weights[fold],
                    fitted[fold], rate, sums, node_of, splits, order,
                )  # fmt: skip
            errors.append(self.weights @ (unseen() - values) ** 2)
            if errors[-1] == min(errors):
                best = unseen()
            if STOP_REQUEST.is_set() or not self.context.seconds_left:
                break
        return best


@compiled_exactly
def _add_tree(
    codes: Codes,
    missing: Indices,
    is_ordered: Flags,
    columns: _Unsigned,
    sample: _Unsigned,
    values: Floats,
    weights: Floats,
    fitted: Floats,
    rate: float,
    sums: Floats,
    node_of: Codes,
    splits: _Unsigned,
    order: Indices,
) -> None:
    """Fit one tree to the errors, and add it to `fitted`. The last four arrays are scratch.

    Node n has the children 2n and 2n + 1. `sums` is by node, column and bin: the weight, and the error.
    """
    node_of[:] = 1
    first = 1
    while first < len(splits):
        for node in range(first, 2 * first):
            for column in columns:
                sums[node, column, : missing[column] + 1] = 0
        for row in sample:
            weight = weights[row]
            error = weight * (values[row] - fitted[row])
            of_node = sums[node_of[row]]
            for column in columns:
                code = codes[row, column]
                of_node[column, code, 0] += weight
                of_node[column, code, 1] += error
        for node in range(first, 2 * first):
            splits[node, 1] = 0
            best_gain = 0.0
            for column in columns:
                gain, members = _best_split(sums[node, column], missing[column], is_ordered[column], order)
                if gain > best_gain:
                    best_gain = gain
                    splits[node, 0] = column
                    splits[node, 1] = members
        for row in range(len(node_of)):
            parent = node_of[row]
            goes_right = splits[parent, 1] >> codes[row, splits[parent, 0]] & np.uint64(1)
            node_of[row] = parent + parent + goes_right
        first *= 2

    leaves = sums[:, 0, 0]
    leaves[first:] = 0
    for row in range(len(node_of)):
        leaves[node_of[row], 0] += weights[row]
        leaves[node_of[row], 1] += weights[row] * (values[row] - fitted[row])
    for leaf in range(first, 2 * first):
        leaves[leaf, 1] = rate * leaves[leaf, 1] / (leaves[leaf, 0] + _SHRINKAGE)
    for row in range(len(node_of)):
        fitted[row] += leaves[node_of[row], 1]


@compiled_inner
def _best_split(sums: Floats, missing: int, is_ordered: bool, order: Indices) -> tuple[float, int]:
    """The set of bins that removes most squared error, E²/W on each side less that of the whole.

    Numbers are cut in their order, with the missing ones on either side; categories in that of their errors.
    """
    weight = error = 0.0
    for code in range(missing + 1):
        weight += sums[code, 0]
        error += sums[code, 1]
        place = code
        while place and not is_ordered and _mean(sums, order[place - 1]) > _mean(sums, code):
            order[place] = order[place - 1]
            place -= 1
        order[place] = code

    best_gain = 0.0
    best_members = 0
    for takes_missing in range(2 if is_ordered and sums[missing, 0] else 1):
        members = takes_missing << missing
        left_weight = takes_missing * sums[missing, 0]
        left_error = takes_missing * sums[missing, 1]
        for code in order[:missing]:
            members |= 1 << code
            left_weight += sums[code, 0]
            left_error += sums[code, 1]
            gain = left_error**2 / (left_weight + _SHRINKAGE)
            gain += (error - left_error) ** 2 / (weight - left_weight + _SHRINKAGE)
            if gain > best_gain:
                best_gain = gain
                best_members = members
    gain = best_gain - error**2 / (weight + _SHRINKAGE)
    # The best of the sets of many categories wins more by chance than the best threshold does.
    return (gain if is_ordered else gain / (1 + missing / 20)), best_members


@compiled_inner
def _mean(sums: Floats, code: int) -> float:
    return float(sums[code, 1] / (sums[code, 0] + _SHRINKAGE))
