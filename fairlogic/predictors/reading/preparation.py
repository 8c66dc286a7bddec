"""The features that a model's own pipeline makes of made-up inputs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.language.diagnostics import InputError, first_line
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.reading.class_checks import check_unpatched
from fairlogic.predictors.reading.feeds import Feed, OwnStep
from fairlogic.predictors.reading.parts import in_single_precision, readers_for
from fairlogic.predictors.view.columns import ColumnView
from fairlogic.runtime.arrays import Floats


class Preparation:
    """The way from a model's inputs to the features that its last step reads.

    `sample` has a few real rows, and `coded` the categories with which a booster was trained.
    """

    def __init__(
        self,
        caller: Caller,
        steps: Sequence[Any],
        coded: Sequence[Sequence[Any] | None] | None,
        sample: Table,
    ) -> None:
        self._caller = caller
        self._steps = steps
        self._trained_categories = coded
        with _running_the_pipeline():
            inputs = list(map(_input_feature, caller.view.columns))
            self.features = through_steps(steps, inputs, caller.given(sample))
        prepared = self._prepared(sample)
        self.is_sparse = hasattr(prepared, "toarray")
        self.is_pandas = hasattr(prepared, "iloc")
        dtypes = (
            prepared.dtypes
            if hasattr(prepared, "iloc")
            else getattr(prepared, "dtypes", None) or [prepared.dtype]
        )
        self.has_reals = any("float" in str(dtype).lower() for dtype in dtypes)
        self.has_single_precision = any(str(dtype).lower() in ("float32", "float16") for dtype in dtypes)
        # For the features that a frame holds as categories: those that the codes stand for.
        self.coded = self._categories_of(prepared)

    def features_of(self, inputs: pl.DataFrame, absent: float = 0.0) -> Floats:
        """A column for each feature, with categories as their codes. `absent` is for what is not stored."""
        prepared = self._prepared(Table(MadeUpSource(inputs)))
        with _running_the_pipeline():
            if hasattr(prepared, "toarray") != self.is_sparse:
                raise Unreadable("a pipeline whose features are sparse only at times")
            if self.is_sparse:
                stored = prepared.tocoo()
                features = np.full(stored.shape, absent)
                features[stored.row, stored.col] = stored.data
                return features
            if not hasattr(prepared, "iloc"):
                return np.asarray(prepared, np.float64)
            columns = [prepared.iloc[:, index] for index in range(prepared.shape[1])]
            for index, known in self.coded.items():
                codes = columns[index].cat.set_categories(known).cat.codes
                columns[index] = codes.where(codes >= 0)
            return np.column_stack([column.to_numpy(np.float64, na_value=np.nan) for column in columns])

    def _prepared(self, table: Table) -> Any:
        rows = self._caller.given(table)
        with _running_the_pipeline():
            for step in self._steps:
                rows = step.transform(rows)
        return rows

    def _categories_of(self, prepared: Any) -> dict[int, Sequence[Any]]:
        dtypes = list(prepared.dtypes) if hasattr(prepared, "iloc") else []
        frame_categories = {
            index: list(dtype.categories) for index, dtype in enumerate(dtypes) if dtype.name == "category"
        }
        if not frame_categories or not self._trained_categories:
            return dict(frame_categories)
        if len(frame_categories) != len(self._trained_categories):
            raise Unreadable("a booster that was trained with other columns as its categories")
        pairs = zip(frame_categories, self._trained_categories, strict=True)
        return {index: frame_categories[index] if known is None else list(known) for index, known in pairs}


def _input_feature(column: ColumnView) -> Feature:
    feature = Feature(column.name)
    is_single = pl.Float32 in (column.dtype, column.wide_real)
    return feature.then(_as_single_cell, keeps_values=True) if is_single else feature


def _as_single_cell(values: Floats) -> Floats:
    largest = float(np.finfo(np.float32).max)
    return in_single_precision(values.clip(-largest, largest))


@contextmanager
def _running_the_pipeline() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Unreadable, InputError):
        raise
    except Exception as failure:
        raise Unreadable(
            f"a pipeline that for some possible inputs raises {first_line(failure)}"
        ) from failure


def through_steps(steps: Sequence[Any], features: list[Feature], rows: Any) -> list[Feature]:
    """The features after these steps. `rows` are a few real ones, which show the types that steps get."""
    for step in steps:
        if passes_through(step):
            continue
        if isinstance(step, Feed | OwnStep):
            features = step.follow(features, rows)
            rows = step.transform(rows)
            continue
        name = type(step).__name__
        if (follow := readers_for(step).steps.get(name)) is None:
            raise Unreadable(f"the pipeline step {name}")
        check_unpatched(step)
        features = [_entering(feature, is_sparse=hasattr(rows, "toarray")) for feature in features]
        # A step with `copy=False` changes the rows that it is given.
        features = follow(step, features, deepcopy(rows))
        rows = step.transform(deepcopy(rows))
        if rows.shape[1] != len(features):
            raise Unreadable(f"the pipeline step {name}, which makes more features than it says")
        features = [_entering(feature, is_sparse=hasattr(rows, "toarray")) for feature in features]
    return features


def _entering(feature: Feature, is_sparse: bool) -> Feature:
    if is_sparse and feature.sparse_from is not None:
        return feature
    return replace(feature, sparse_from=len(feature.maps) if is_sparse else None)


def passes_through(step: Any) -> bool:
    """Whether a step only keeps a place in its pipeline."""
    return step is None or (isinstance(step, str) and step == "passthrough")
