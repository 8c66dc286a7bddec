"""Reads scikit-learn's linear classifiers and regressors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.reading.class_checks import check_exact_class, check_settings
from fairlogic.predictors.reading.parts import Coefficients
from fairlogic.predictors.reading.responses import Link

# These shape the weights, and do nothing when a row is answered.
_TRAINING_SETTINGS = (
    *("C", "Cs", "alpha", "alphas", "average", "cache_size", "class_weight", "copy_X", "cv", "dual"),
    *("early_stopping", "epsilon", "eta0", "fit_intercept", "intercept_scaling", "l1_ratio", "l1_ratios"),
    *("learning_rate", "loss", "max_iter", "n_iter_no_change", "n_jobs", "nu", "penalty", "positive"),
    *("power_t", "priors", "random_state", "refit", "scoring", "shrinkage", "shrinking", "shuffle", "solver"),
    *("store_covariance", "store_cv_results", "tol", "use_legacy_attributes", "validation_fraction"),
    *("verbose", "warm_start"),
)
_REGRESSION_SETTINGS = (
    *("alpha_1", "alpha_2", "alpha_init", "alpha_per_target", "compute_score", "eps", "gcv_mode", "lambda_1"),
    *("lambda_2", "lambda_init", "n_alphas", "precompute", "selection"),
)
_LINK_OF_CLASS: dict[str, Link] = {"IdentityLink": "identity", "LogLink": "log"}
_LINK_OF_LOSS: dict[str, Link] = {"log_loss": "logistic", "modified_huber": "mean"}


def read_logistic(model: Any) -> Coefficients:
    """Logistic regression, or linear discriminant analysis."""
    check_settings(model, _TRAINING_SETTINGS)
    return _weights(model, "logistic")


def read_margin(model: Any) -> Coefficients:
    """A linear SVM, ridge, a perceptron or SGD, of which only the last may have probabilities."""
    check_settings(model, _TRAINING_SETTINGS)
    return _weights(model, _LINK_OF_LOSS.get(getattr(model, "loss", ""), "none"))


def read_support_vectors(model: Any) -> Coefficients:
    """An `SVC` with the linear kernel. It adds over its support vectors, so it rounds more."""
    if model.kernel != "linear":
        raise Unreadable(f"{type(model).__name__} with the kernel {model.kernel}")
    check_settings(model, (*_TRAINING_SETTINGS, "kernel", "probability", "gamma", "degree", "coef0"))
    weights = _weights(model, "none")
    vectors = _dense(model.support_vectors_)
    sizes = np.abs(_dense(model.dual_coef_)).ravel() @ np.abs(vectors)
    return replace(weights, sizes=sizes, additions=2 * sum(vectors.shape))


def read_regression(model: Any) -> Coefficients:
    """A regressor whose prediction is its sum."""
    check_settings(model, (*_TRAINING_SETTINGS, *_REGRESSION_SETTINGS))
    return _weights(model, "identity")


def read_generalised(model: Any) -> Coefficients:
    """A Poisson, gamma or Tweedie regressor."""
    check_settings(model, (*_TRAINING_SETTINGS, "link", "power"))
    return _weights(model, link_of(model._base_loss))


def link_of(loss: Any) -> Link:
    """That of a regressor's fitted loss, which is what its `predict` uses."""
    name = type(loss.link).__name__
    if name not in _LINK_OF_CLASS:
        raise Unreadable(f"a regressor with the link {name}")
    check_exact_class(loss.link, "sklearn", name)
    return _LINK_OF_CLASS[name]


def _weights(model: Any, link: Link) -> Coefficients:
    weights = _dense(model.coef_)
    if weights.size != model.n_features_in_ or np.size(model.intercept_) != 1:
        raise Unreadable(f"{type(model).__name__} with several outputs")
    exact = weights.ravel().astype(np.float64)
    return Coefficients(
        weights=exact,
        offset=float(np.ravel(model.intercept_)[0]),
        link=link,
        sizes=np.abs(exact),
        additions=len(exact),
        is_single_precision=weights.dtype != np.float64,
    )


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
