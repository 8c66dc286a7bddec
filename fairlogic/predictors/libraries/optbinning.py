"""OptBinning's scorecards, as classifiers or in points, and its binning as a step of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, base_classes, class_of
from fairlogic.predictors.reading.class_checks import check_exact_class, check_unpatched
from fairlogic.predictors.reading.feeds import OwnStep
from fairlogic.predictors.reading.parts import Coefficients, Parts, Readers, alone, behind, take_apart
from fairlogic.runtime.arrays import Floats

_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning")


def _process_of(model: Any) -> Any:
    return getattr(model, "binning_process_", model)


class _Traits(EstimatorTraits):
    def input_names(self, model: Any) -> list[str] | None:
        return [str(name) for name in getattr(_process_of(model), "variable_names", ())] or None

    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
        process = _process_of(model)
        if not getattr(process, "_binned_variables", None):
            return []
        binnings = map(process.get_binned_variable, process.variable_names)
        return [Expectation(_categories(own)) if _is_categorical(own) else None for own in binnings]


class ScorecardPredictor(EstimatorPredictor):
    """A scorecard that answers as its estimator does."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        classes = getattr(model.estimator_, "classes_", None)
        self.classes = None if classes is None else classes.tolist()
        self.gives = "values" if classes is None else "classes"

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return super().answer(given, with_scores and self.classes is not None)

    def in_points(self) -> Predictor:
        return PointsPredictor(self.model, self.name)


class PointsPredictor(EstimatorPredictor):
    """A scorecard that answers with its points."""

    gives_points = True

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        self.gives = "values"

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return Answers(np.asarray(self.model.score(given), np.float64))


def _is_categorical(binning: Any) -> bool:
    return getattr(binning, "dtype", None) == "categorical"


def _special_codes(binning: Any) -> list[Any]:
    codes = binning.special_codes if binning.special_codes is not None else []
    groups = codes.values() if isinstance(codes, dict) else [codes]
    return [code for group in groups for code in np.array(group, object).ravel().tolist()]


def _categories(binning: Any) -> list[Any]:
    listed = [value for group in binning.splits for value in np.array(group, object).tolist()]
    # A process gives its special codes to every column, also numbers to one of text.
    is_text = all(isinstance(value, str) for value in listed)
    return [*listed, *(code for code in _special_codes(binning) if isinstance(code, str) == is_text)]


def _binned(process: Any, features: Sequence[Feature], rows: Any) -> list[Feature]:
    """A feature for each selected column. It is constant on each bin, and the process is asked for it."""
    check_exact_class(process, "optbinning", "BinningProcess")
    names = [str(name) for name in getattr(rows, "columns", process.variable_names)]
    binned = []
    for name in process.get_support(names=True):
        binning = process.get_binned_variable(name)
        if class_of(binning) not in [("optbinning", own) for own in _BINNINGS]:
            raise Unreadable(f"the {type(binning).__name__} of `{name}`")
        check_unpatched(binning)
        feature = features[names.index(str(name))]
        if _is_categorical(binning):
            listed = _categories(binning) if feature.is_raw else feature.categories or ()
            binned.append(replace(feature, categories=listed, is_raw=False))
            continue
        # A bin begins at its split, and a special code is a bin of one number.
        codes = [code for code in _special_codes(binning) if not isinstance(code, str)]
        starts = np.array([*binning.splits, *codes], np.float64)
        binned.append(feature.in_bins(np.append(np.nextafter(starts, -np.inf), codes)))
    return binned


def _read_scorecard(model: Any) -> Parts:
    def evidence(rows: Any) -> Any:
        return model._transform(rows, None, model._metric_special, model._metric_missing)

    return behind([OwnStep(partial(_binned, model.binning_process_), evidence)], take_apart(model.estimator_))


def _read_served(predictor: Predictor) -> Parts:
    model = predictor.model
    if not predictor.gives_points:
        return take_apart(model)
    check_exact_class(model, "optbinning", "Scorecard")
    if "score" in vars(model):
        raise Unreadable("Scorecard whose `score` was replaced")
    card = model._df_scorecard
    names = model.binning_process_.get_support(names=True)
    tables = {name: card.Points[card.Variable == name].to_numpy(np.float64) for name in names}

    def points(rows: Any) -> Floats:
        bins = model._transform(rows, "indices", "empirical", "empirical")
        return np.column_stack([table[bins[name]] for name, table in tables.items()])

    offset = float(model.intercept_)
    is_whole = bool((np.append(card.Points, offset) % 1 == 0).all())
    step = OwnStep(partial(_binned, model.binning_process_), points)
    return alone(
        "Scorecard",
        replace(Coefficients.of(np.ones(len(names)), offset, "identity", [step]), is_exact=is_whole),
    )


LIBRARY = Library(
    name="OptBinning",
    packages={"optbinning": "optbinning"},
    extra="optbinning",
    prefixes_kind=False,
    accepts=lambda model: ("optbinning", "Scorecard") in base_classes(model),
    adapt=ScorecardPredictor,
    readers=Readers(
        wrappers={"Scorecard": _read_scorecard}, steps={"BinningProcess": _binned}, served=_read_served
    ),
    traits=_Traits(),
)
