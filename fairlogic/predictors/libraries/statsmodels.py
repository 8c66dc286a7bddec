"""statsmodels, whose results are asked through their `predict`."""

from __future__ import annotations

import re
from typing import Any

from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.protocol import packages_of


class _Traits(EstimatorTraits):
    ignores_names = True

    def input_names(self, model: Any) -> list[str] | None:
        """None for a formula, which finds its columns by name."""
        # A method belongs to the results inside the wrapper, whose parameters have no labels.
        model = getattr(model, "model", None)
        if model is None or getattr(model, "formula", None) or type(model.data).__name__ != "PandasData":
            return None
        # Parameters such as a dispersion come after the inputs.
        names = model.exog_names[: len(model.exog_names) - getattr(model, "k_extra", 0)]
        is_made_up = all(re.fullmatch(r"const|x?\d+", str(name)) for name in names)
        return None if is_made_up else [str(name) for name in names]


LIBRARY = Library(
    name="statsmodels",
    packages={"statsmodels": "statsmodels"},
    # Certificates that have been issued give the class alone, and a recheck compares that.
    prefixes_kind=False,
    accepts=lambda model: "statsmodels" in packages_of(model) and hasattr(model, "predict"),
    adapt=EstimatorPredictor,
    traits=_Traits(),
)
