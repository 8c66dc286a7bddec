"""statsmodels, whose results are asked through their `predict`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.scikit_learn.files import PICKLE_FILE, PICKLE_SAVERS
from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor
from fairlogic.predictors.libraries.statsmodels import formulas
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Answers, Expectation, class_of, packages_of
from fairlogic.predictors.reading.class_checks import check_unpatched
from fairlogic.predictors.reading.feeds import OwnStep
from fairlogic.predictors.reading.parts import Coefficients, Parts, Readers, alone
from fairlogic.predictors.reading.responses import Link
from fairlogic.predictors.retraining import Examples, Retraining, differing_features, not_kept
from fairlogic.runtime.arrays import Floats

# By the name of a GLM's link, or of another model's class.
_LINKS: dict[str, Link] = {
    "Logit": "logistic",
    "Probit": "probit",
    "Log": "log",
    "Poisson": "log",
    **dict.fromkeys(["Identity", "OLS", "WLS", "GLS"], "identity"),
}
_CONSTANT = "const"


class _Traits(EstimatorTraits):
    ignores_names = True

    def loss(self, model: Any) -> Loss:
        family = getattr(model.model, "family", model.model)
        return Loss.called(type(family).__name__, getattr(family, "var_power", None))

    def input_names(self, model: Any) -> list[str] | None:
        # A method belongs to the results inside the wrapper, whose parameters have no labels.
        model = getattr(model, "model", None)
        if model is None or type(model.data).__name__ != "PandasData":
            return None
        if formulas.design_of(model) is not None:
            return formulas.columns_read(model)
        # Parameters such as a dispersion come after the inputs.
        names = model.exog_names[: len(model.exog_names) - getattr(model, "k_extra", 0)]
        is_made_up = all(re.fullmatch(r"const|x?\d+", str(name)) for name in names)
        return None if is_made_up else [str(name) for name in names]


class ResultsPredictor(EstimatorPredictor):
    """Fitted results. The column that `add_constant` made is added for them if the rows lack it."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model, name)
        fitted: Any = getattr(model, "model", None)
        self.fitted = fitted
        self.design = formulas.design_of(fitted)
        self.ignores_names = self.design is None
        self.kind = type(fitted.family.link if class_of(fitted)[1] == "GLM" else fitted).__name__
        self.link = _LINKS.get(self.kind.capitalize() if self.kind.islower() else self.kind)
        is_binomial = type(getattr(fitted, "family", None)).__name__ == "Binomial"
        if is_binomial or self.link in ("logistic", "probit"):
            self.gives = "probabilities"
        elif self.link and self.link != "identity":
            self.gives = "values"
        outcomes = getattr(fitted, "endog_names", None) if is_binomial else None
        levels = [re.fullmatch(r".*?\[(.*)\]", own) for own in outcomes] if isinstance(outcomes, list) else []
        if len(levels) == 2 and (names := [own[1] for own in levels if own])[1:] and "True" not in names:
            # Of an outcome in words, it gives the chance of the first.
            self.classes = names[::-1]
        names = list(getattr(fitted, "exog_names", None) or ())
        self._constant = names.index(_CONSTANT) if self.design is None and _CONSTANT in names else None
        self.supplies = () if self._constant is None else (_CONSTANT,)

    def expectations(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Expectation]:
        terms = formulas.terms_of(self.design) if self.design is not None else ()
        factors = (factor for term, _ in terms for factor in term if factor.categories is not None)
        return {
            name: Expectation(np.array(factor.categories, object).tolist(), refuses_unknown=True)
            for factor in factors
            if (name := formulas.listed_column(factor, list(columns)))
        }

    def answer(self, given: Any, with_scores: bool) -> Answers:
        return super().answer(self._with_constant(given), with_scores)

    def _with_constant(self, given: Any) -> Any:
        if self._constant is None or given.shape[1] != len(self.model.params) - 1:
            return given
        return np.insert(np.asarray(given, np.float64), self._constant, 1.0, axis=1)

    def design_matrix(self, given: Any) -> Floats:
        """A column for each parameter."""
        matrix, _ = self.model._transform_predict_exog(self._with_constant(given))
        return np.asarray(matrix, np.float64)

    @property
    def intercepts(self) -> list[int]:
        """The places of the parameters that no column feeds."""
        if self.design is not None:
            return [0] if not next(formulas.terms_of(self.design))[0] else []
        is_supplied = self._constant is not None and self.columns == len(self.model.params) - 1
        return [self._constant] if is_supplied and self._constant is not None else []

    def examine(self, given: Any) -> None:
        self.columns = given.shape[1]


def _read(predictor: ResultsPredictor) -> Parts:
    results = predictor.model
    name = type(predictor.fitted).__name__
    if predictor.link is None or class_of(predictor.fitted)[0] != "statsmodels":
        raise Unreadable(f"statsmodels' {name}" + f" with the link {predictor.kind}" * (name == "GLM"))
    check_unpatched(getattr(results, "_results", results), predictor.fitted)
    weights = np.asarray(results.params, np.float64)
    intercepts = predictor.intercepts
    step = OwnStep(
        _unchanged if predictor.design is None else partial(formulas.followed, predictor.design),
        lambda rows: np.delete(predictor.design_matrix(rows), intercepts, axis=1),
    )
    offset = float(weights[intercepts].sum())
    return alone(name, Coefficients.of(np.delete(weights, intercepts), offset, predictor.link, [step]))


def _unchanged(features: Sequence[Feature], _rows: Any) -> list[Feature]:
    return list(features)


def _train(predictor: ResultsPredictor, reading: OutputReading, examples: Examples) -> Any:
    """The same results with new parameters. Only a GLM takes weights, so the like GLM is fitted."""
    import statsmodels.api as sm

    for setting in ("exposure", "offset"):
        if np.any(getattr(predictor.fitted, setting, None)):
            hint = "fit a rate such as claims / years, weighted by years, and write   weight years"
            raise not_kept(f"the model {predictor.name}", setting, "its column is not known", hint)
    links = {"logistic": sm.families.links.Logit, "probit": sm.families.links.Probit}
    if class_of(predictor.fitted)[1] == "GLM":
        family = predictor.fitted.family
    elif predictor.link in links:
        family = sm.families.Binomial(links[predictor.link]())
    else:
        family = sm.families.Poisson() if predictor.link == "log" else sm.families.Gaussian()
    matrix = predictor.design_matrix(examples.given)
    is_kept = np.ones(matrix.shape[1], bool)
    if examples.twins:
        is_kept = ~differing_features(*map(predictor.design_matrix, examples.twins))
    weights = np.ones(len(matrix)) if examples.weights is None else examples.weights
    targets = examples.classes.astype(np.float64)
    fit = sm.GLM(targets, matrix[:, is_kept], family, var_weights=weights).fit()
    results = copy(getattr(predictor.model, "_results", predictor.model))
    results.params = np.zeros(len(is_kept))
    results.params[is_kept] = fit.params
    results.normalized_cov_params = np.zeros((len(is_kept), len(is_kept)))
    results.normalized_cov_params[np.ix_(is_kept, is_kept)] = fit.normalized_cov_params
    results._cache = {}
    vars(results).pop("cov_params_default", None)
    return type(predictor.model)(results) if hasattr(predictor.model, "_results") else results


LIBRARY = Library(
    name="statsmodels",
    packages={"statsmodels": "statsmodels"},
    extra="statsmodels",
    backends=["patsy", "formulaic"],
    prefixes_kind=False,
    accepts=lambda model: "statsmodels" in packages_of(model) and hasattr(model, "predict"),
    adapt=ResultsPredictor,
    files=[replace(PICKLE_FILE, suffixes=[".statsmodels"])],
    readers=Readers(served=_read),
    retraining=Retraining(
        _train,
        can_train=lambda predictor: bool(predictor.link or predictor.kind != type(predictor.fitted).__name__),
    ),
    savers=PICKLE_SAVERS,
    traits=_Traits(),
)
