"""Finds the precision in which a pipeline that ends in XGBoost was trained, which a text file cannot say.

XGBoost's thresholds are values that it saw in training. A scaler that works in another precision misses them
by one digit, and so can send every row that has such a value the other way.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.predictors.asking import Caller, differing
from fairlogic.predictors.booster_files import xgboost_trees
from fairlogic.predictors.libraries.scikit_learn.structure import is_pipeline, wrapped_models
from fairlogic.predictors.protocol import packages_of


def with_trained_precision(caller: Caller, table: Table) -> tuple[Caller, list[Diagnostic]]:
    """The caller whose numbers are in 32 bits, if that meets more of the model's thresholds."""
    pipelines = list(_xgboost_pipelines(caller.predictor.model))
    if not pipelines:
        return caller, []
    sample = table.at(caller.trial_rows(table))
    double = _in_precision(caller, pl.Float64(), with_whole_numbers=False)
    candidates = [
        caller,
        _in_precision(caller, pl.Float32(), with_whole_numbers=True),
        _in_precision(caller, pl.Float32(), with_whole_numbers=False),
    ]
    usual, *answers = (candidate.trial(sample) for candidate in [double, *candidates])
    if usual is None or not any(answer is not None and differing(usual, answer).any() for answer in answers):
        return caller, []
    answered = [
        (candidate, answer)
        for candidate, answer in zip(candidates, answers, strict=True)
        if answer is not None
    ]
    thresholds = [(steps, _thresholds(last)) for steps, last in pipelines]
    best, answer = max(answered, key=lambda pair: _thresholds_met(thresholds, pair[0].given(sample)))
    if not differing(usual, answer).any():
        return best, []
    message = f"the model {caller.predictor.name} was trained on 32-bit numbers, so it is given those"
    hint = "with 64-bit numbers it answers otherwise; a frame or a Parquet file is given in its own types"
    return best, [diagnose(Code.SINGLE_PRECISION, message, caller.at, hint)]


def _xgboost_pipelines(model: Any, before: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each XGBoost estimator that has steps before it, with those steps."""
    if is_pipeline(model):
        steps = (step for _, step in model.steps[:-1] if hasattr(step, "transform"))
        yield from _xgboost_pipelines(model.steps[-1][1], (*before, *steps))
    elif before and "xgboost" in packages_of(model):
        yield before, model
    for inner in wrapped_models(model):
        yield from _xgboost_pipelines(inner, before)


def _in_precision(caller: Caller, dtype: pl.DataType, with_whole_numbers: bool) -> Caller:
    numbers = (
        replace(column, dtype=dtype)
        for column in caller.view.columns
        if column.dtype is not None and column.known is None
        if column.dtype.is_float() or (with_whole_numbers and column.dtype.is_integer())
    )
    return replace(caller, view=caller.view.with_columns(numbers))


def _thresholds(estimator: Any) -> dict[int, set[float]]:
    """The distinct thresholds of each feature."""
    learner = json.loads(estimator.get_booster().save_raw("json"))["learner"]
    thresholds: dict[int, set[float]] = {}
    for tree in xgboost_trees(learner):
        nodes = zip(tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True)
        for feature, threshold, left in nodes:
            if left >= 0:
                thresholds.setdefault(feature, set()).add(threshold)
    return thresholds


def _thresholds_met(pipelines: list[tuple[tuple[Any, ...], dict[int, set[float]]]], given: Any) -> int:
    """How many thresholds are exactly the feature of some row."""
    count = 0
    for steps, thresholds in pipelines:
        features = given
        with warnings.catch_warnings(action="ignore"):
            for step in steps:
                features = step.transform(features)
        for feature, values in thresholds.items():
            column = features.iloc[:, feature] if hasattr(features, "iloc") else features[:, [feature]]
            if str(getattr(column, "dtype", "")) != "category":
                column = column.toarray() if hasattr(column, "toarray") else column
                count += int(
                    np.isin(np.array(list(values), np.float32), np.asarray(column, np.float32)).sum()
                )
    return count
