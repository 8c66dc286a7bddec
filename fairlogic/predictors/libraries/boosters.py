"""What the records of XGBoost and LightGBM share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.predictors.library import traits_of
from fairlogic.predictors.protocol import Expectation, Form, Predictor, is_unnamed

AS_TRAINED = "give the estimator as it was trained, or saved as .skops or .pkl"


class BoosterPredictor(Predictor):
    """A library's own model object. It takes one matrix, unless it names its inputs."""

    takes: Form = "matrix"

    def _name_inputs(self, names: Sequence[str] | None) -> None:
        if names and not is_unnamed(names):
            self.takes = "pandas"
            self.inputs = list(names)

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        by_position = traits_of(self.model).expectations(self.model, list(columns.values())) or ()
        return {name: known for name, known in zip(columns, by_position, strict=False) if known}


def booster_of(model: Any) -> Any:
    """The library's own model inside an estimator, or the model if it is one. None if it is not fitted."""
    return getattr(model, "_Booster", None) if hasattr(model, "fit") else model


def save_booster(model: Any, path: Path) -> None:
    """Write a booster, or an estimator, as its library's own file."""
    getattr(model, "booster_", model).save_model(path)


def stopped_at_best(name: str, best: int, total: int) -> Diagnostic:
    """The note for a model that answers with the rounds up to its best."""
    message = f"audited the best {best:,} of the {total:,} rounds of {name}, as its `predict` uses them"
    return diagnose(Code.BEST_ROUNDS, message, rounds=best, best=best, total=total)
