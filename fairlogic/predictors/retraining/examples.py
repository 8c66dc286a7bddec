"""A training set, and the features in it that a blind model must not use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray
from scipy import sparse

from fairlogic.runtime.arrays import Flags, Floats

# Two batches of rows that differ only in what the model must not see.
Twins = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Examples:
    """The training set. `given` and `twins` are in the form that the predictor takes.

    If `is_soft`, its second half repeats the rows of the first with the other class, and the weights of the
    two stand for the chance of each class.
    """

    given: Any
    classes: NDArray[Any]
    weights: Floats | None
    seed: int
    is_soft: bool = False
    twins: Twins | None = None

    @property
    def blinded(self) -> Any:
        """The rows, with every feature in which twins differ held at one value."""
        if self.twins is None:
            return self.given
        return held_constant(self.given, differing_features(*self.twins))


def differing_features(first: Any, second: Any) -> Flags:
    """For each column of two matrices or frames, whether some row differs."""
    import pandas as pd

    if sparse.issparse(first):
        change = sparse.csr_matrix(first) - sparse.csr_matrix(second)
        is_changed = np.nan_to_num(change.data) != 0
        blanks = [
            sparse.csr_matrix((np.isnan(own.data), own.indices, own.indptr), own.shape)
            for own in map(sparse.csr_matrix, (first, second))
        ]
        columns = np.concatenate([change.indices[is_changed], (blanks[0] != blanks[1]).indices])
        return np.isin(np.arange(first.shape[1]), columns)
    ones, others = (pd.DataFrame(np.asarray(own)) for own in (first, second))
    is_blank = ones.isna().to_numpy()
    is_other_blank = others.isna().to_numpy()
    is_unequal = ones.mask(is_blank, 0).to_numpy() != others.mask(is_other_blank, 0).to_numpy()
    return np.asarray((is_unequal | (is_blank != is_other_blank)).any(axis=0))


def held_constant(features: Any, is_held: Flags) -> Any:
    """The features with some at 0, or at their first value if they are no numbers.

    A tree cannot split on such a feature, and a linear model gives it no weight.
    """
    if sparse.issparse(features):
        held = sparse.csr_matrix(features, copy=True)
        held.data[is_held[held.indices]] = 0
        held.eliminate_zeros()
        return held
    if is_polars_dataframe(features):
        features = features.to_pandas()
    if not is_pandas_dataframe(features):
        held = np.array(features)
        held[:, is_held] = 0
        return held
    held = features.copy()
    for position in np.flatnonzero(is_held):
        column = held.iloc[:, position]
        if column.dtype.kind in "biuf":
            held.isetitem(position, np.zeros(len(held), getattr(column.dtype, "numpy_dtype", column.dtype)))
        else:
            held.isetitem(position, column.array.take(np.full(len(held), column.notna().argmax())))
    return held
