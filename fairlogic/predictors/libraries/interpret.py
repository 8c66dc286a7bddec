"""InterpretML's explainable boosting machines. Each term is a table of steps, which is read as a tree."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.scikit_learn.files import SAVERS
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.protocol import Expectation
from fairlogic.predictors.reading.feeds import OwnStep
from fairlogic.predictors.reading.parts import Readers, Tree, Trees
from fairlogic.predictors.reading.responses import Link
from fairlogic.runtime.arrays import Floats

_LINKS: dict[str, Link] = {"logit": "logistic", "identity": "identity", "log": "log"}


class _Traits(EstimatorTraits):
    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
        """It keeps each category as text, so those of a column of numbers are turned back."""
        expectations: list[Expectation | None] = []
        for (bins, *_), seen in zip(getattr(model, "bins_", ()), values, strict=False):
            is_text = all(isinstance(value, str) for value in seen)
            # A column that had one value tells nothing apart, as after a repair that hid it.
            known = _categories(bins, is_text) if isinstance(bins, dict) and len(bins) > 1 else None
            expectations.append(Expectation(known) if known else None)
        return expectations

    def make_blind(self, model: Any, features: Sequence[int]) -> None:
        """A blank and an unknown value have bins of their own. They get the scores of the one value seen."""
        for term, scores in zip(model.term_features_, model.term_scores_, strict=True):
            for axis in (axis for axis, feature in enumerate(term) if feature in features):
                scores[...] = scores.take([1], axis)

    def loss(self, model: Any) -> Loss:
        name, _, power = str(model.objective).partition(":variance_power=")
        return Loss.called(name, power or None)

    def set_setting(self, model: Any, setting: str, value: Any) -> None:
        """It sets aside rows of its own to stop early on, so that setting stays."""
        if setting != "early_stopping_rounds":
            super().set_setting(model, setting, value)


def _categories(texts: Sequence[str] | dict[str, int], is_text: bool) -> list[Any]:
    import pandas as pd

    if is_text:
        return list(texts)
    numbers = pd.to_numeric(pd.Series(list(texts)).replace({"False": "0", "True": "1"}), errors="coerce")
    return list(texts) if numbers.hasnans else list(numbers.tolist())


def _read(model: Any) -> Trees:
    name = type(model).__name__
    if model.link_ not in _LINKS:
        raise Unreadable(f"{name} with the link {model.link_}")
    if any(isinstance(levels[0], dict) and len(levels) > 1 for levels in model.bins_):
        raise Unreadable(f"{name} whose terms group the categories of a column in several ways")
    trees = [
        _TermTree(model, features).of(scores)
        for features, scores in zip(model.term_features_, model.term_scores_, strict=True)
    ]
    step = OwnStep(partial(_follow, model), partial(_features, model))
    offset = float(np.ravel(model.intercept_)[0])
    return Trees(trees, np.asarray, _LINKS[model.link_], margin_scale=1.0, offset=offset, own_steps=[step])


def _follow(model: Any, features: Sequence[Feature], rows: Any) -> list[Feature]:
    """A number stays as it is, and a category becomes the number of its bin."""
    return [
        replace(feature, categories=_categories(bins, _is_text(column)), is_raw=False)
        if isinstance(bins, dict)
        else feature
        for feature, (bins, *_), column in zip(features, model.bins_, _columns(rows), strict=True)
    ]


def _columns(rows: Any) -> list[Any]:
    import pandas as pd

    return [
        column for _, column in pd.DataFrame(rows.toarray() if hasattr(rows, "toarray") else rows).items()
    ]


def _is_text(column: Any) -> bool:
    return all(isinstance(value, str) for value in column.dropna())


def _features(model: Any, rows: Any) -> Floats:
    """The bins of the categories are found by a copy of the model, in which each bin scores its number."""
    coded = [index for index, (bins, *_) in enumerate(model.bins_) if isinstance(bins, dict)]
    numbering = copy(model)
    numbering.term_features_ = [(index,) for index in coded]
    numbering.term_scores_ = [np.arange(max(model.bins_[own][0].values(), default=0) + 2.0) for own in coded]
    bins = dict(zip(coded, numbering.eval_terms(rows).T, strict=True)) if coded else {}
    return np.column_stack(
        [
            bins[index] if index in bins else column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
            for index, column in enumerate(_columns(rows))
        ]
    )


class _TermTree:
    """A balanced tree over one term's bins. Bin 0 is for a blank, and the last for an unknown category."""

    def __init__(self, model: Any, features: Sequence[int]) -> None:
        self._features = features
        self._bins = [model.bins_[own][min(len(features), len(model.bins_[own])) - 1] for own in features]
        # By node: its feature, threshold, left and right child, and value. A blank always goes left.
        self._nodes: list[tuple[int, float, int, int, float]] = []

    def of(self, scores: Floats) -> Tree:
        """The tree that gives these scores."""
        # No number falls in the last bin.
        known = tuple(slice(None if isinstance(bins, dict) else -1) for bins in self._bins)
        self._add(scores[known], [0] * scores.ndim)
        feature, threshold, left, right, value = map(np.array, zip(*self._nodes, strict=True))
        return Tree(feature, threshold, left, right, np.ones(len(feature), bool), value[:, None])

    def _add(self, scores: Floats, firsts: Sequence[int]) -> int:
        """Add the nodes for a block of the table, which begins at these bins. Gives its root."""
        root = len(self._nodes)
        self._nodes.append((-1, 0.0, -1, -1, float(scores.flat[0])))
        for axis in range(scores.ndim):
            changes = np.flatnonzero(
                np.diff(scores.swapaxes(0, axis), axis=0).any(tuple(range(1, scores.ndim)))
            )
            if len(changes):
                count = int(changes[len(changes) // 2]) + 1
                lower, upper = np.split(scores, [count], axis=axis)
                later = [first + count * (own == axis) for own, first in enumerate(firsts)]
                children = self._add(lower, firsts), self._add(upper, later)
                self._nodes[root] = self._features[axis], self._below(axis, later[axis]), *children, 0.0
                break
        return root

    def _below(self, axis: int, first_bin: int) -> float:
        """The largest feature that falls in an earlier bin."""
        if isinstance(bins := self._bins[axis], dict):
            return first_bin - 0.5
        return float(np.nextafter(bins[first_bin - 2], -np.inf)) if first_bin > 1 else -np.inf


LIBRARY = Library(
    name="InterpretML",
    packages={"interpret": "interpret"},
    extra="interpret",
    prefixes_kind=False,
    readers=Readers(
        classifiers={"ExplainableBoostingClassifier": _read},
        regressors={"ExplainableBoostingRegressor": _read},
    ),
    savers=SAVERS,
    traits=_Traits(),
)
