"""Trains a copy of a model on other rows, in the way of its library. The model itself is never changed."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, error, first_line, refusal
from fairlogic.predictors.library import adapting_library, libraries, traits_of
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor
from fairlogic.runtime.arrays import Flags, Floats

# Two batches of rows that differ only in what the model must not see.
Twins = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Examples:
    """The training set. `given` and `twins` are in the form that the predictor takes.

    For a regressor, `classes` are its values.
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
        return _held_constant(self.given, differing_features(*self.twins))

    def drawn(self) -> Examples:
        """Soft examples, for a learner that cannot weigh them: each row gets a class that is drawn for it."""
        assert self.weights is not None
        half = len(self.weights) // 2
        first, second = self.weights[:half], self.weights[half:]
        draws = np.random.default_rng(self.seed).random(half) * (first + second)
        classes = np.where(draws < first, self.classes[:half], self.classes[half:])
        return Examples(self.given[:half], classes, first + second, self.seed, twins=self.twins)


def differing_features(first: Any, second: Any) -> Flags:
    """For each column of two matrices or frames, whether some row differs."""
    import pandas as pd

    if hasattr(first, "toarray"):
        from scipy import sparse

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


def _held_constant(features: Any, is_held: Flags) -> Any:
    """The features with some at 0, or at their first value if they are no numbers.

    A tree cannot split on such a feature, and a linear model gives it no weight.
    """
    if hasattr(features, "toarray"):
        from scipy import sparse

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


@dataclass(frozen=True)
class Retraining:
    """How a library trains its models again. Each function is given a predictor that the library made."""

    train: Callable[[Any, OutputReading, Examples], Any]
    can_train: Callable[[Any], bool] = lambda predictor: True
    # A note for a model whose file left settings behind. It is also told whether the rows have weights.
    lost_settings: Callable[[Any, bool], list[Diagnostic]] = lambda predictor, has_weights: []
    # For a model whose file shows that it was trained with weights: one for each class, given the rows'.
    class_weights: Callable[[Any, NDArray[Any]], Floats | None] = lambda predictor, classes: None
    # A regressor's own measure of error, given the model.
    loss: Callable[[Any], Loss] = lambda model: traits_of(model).loss(model)


def retraining_of(predictor: Predictor) -> Retraining:
    """Raises if the model's library cannot train it again."""
    library = adapting_library(predictor.model)
    if library and library.retraining and library.retraining.can_train(predictor):
        return library.retraining
    *names, last = (library.name for library in libraries() if library.retraining)
    hint = f"`repair` takes {', '.join(names)} and {last} models"
    raise error(f"the model {predictor.name} cannot be trained again", hint=hint)


def check_retrainable(predictor: Predictor, reading: OutputReading) -> None:
    """Raise unless the model is a classifier or a regressor from a library that can train it again."""
    retraining_of(predictor)
    if reading.gives == "values" and (predictor.is_network or reading.width > 1):
        hint = "`repair` takes trees, boosters and linear models that give one value"
        raise error(f"the regressor {predictor.name} cannot be trained again", hint=hint)
    if not reading.classes and reading.gives != "values":
        hint = "`gives` after `model` says what the outputs are"
        raise error(f"the model {predictor.name} is not known to be a classifier or a regressor", hint=hint)


def loss_of(predictor: Predictor) -> Loss:
    """A regressor's own measure of error."""
    return retraining_of(predictor).loss(predictor.model)


def retrained(predictor: Predictor, reading: OutputReading, examples: Examples) -> Any:
    """A copy of the model, trained on `examples`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return retraining_of(predictor).train(predictor, reading, examples)
    except InputError:
        raise
    except Exception as failure:
        raise error(f"training the model {predictor.name} again raised {first_line(failure)}") from failure


def not_kept(owner: str, setting: str, why: str, hint: str = "") -> InputError:
    """The error for a setting with which a model cannot be trained again."""
    message = f"{owner} cannot be trained again with its setting `{setting}`: {why}"
    hint = hint or f"train the model without `{setting}`, and repair that one"
    return InputError(refusal(Code.SETTING_NOT_KEPT, message, hint=hint, model=owner, setting=setting))
