"""How well scores and decisions match the truth. A figure that is undefined is None."""

from __future__ import annotations

import numpy as np

from fairlogic.measures.statistics.ranking import precision_area, roc_area
from fairlogic.runtime.arrays import Flags, Floats


def performance(
    scores: Floats, decisions: Flags, truth: Floats, weights: Floats | None = None, true_from: float = 0.5
) -> dict[str, float | None]:
    """Every figure, by its name. For all but the two errors, a truth counts as true from `true_from`."""
    weights = np.ones(len(scores)) if weights is None else weights
    is_true = truth >= true_from
    errors = np.abs(scores - truth)
    hits = decisions & is_true

    def total(values: Floats | Flags) -> float:
        return float((weights * values).sum())

    return {
        "auc": area_under_roc(scores, is_true, weights),
        "auc_pr": average_precision(scores, is_true, weights),
        "f1": _ratio(2 * total(hits), total(decisions) + total(is_true)),
        "precision": _ratio(total(hits), total(decisions)),
        "recall": _ratio(total(hits), total(is_true)),
        "accuracy": _ratio(total(decisions == is_true), weights.sum()),
        "mse": _ratio(total(errors**2), weights.sum()),
        "mae": _ratio(total(errors), weights.sum()),
        "selection_rate": _ratio(total(decisions), weights.sum()),
    }


def area_under_roc(scores: Floats, is_true: Flags, weights: Floats | None = None) -> float | None:
    """The chance that a true case outscores a false one, a tie counting half."""
    true, false = _by_score(scores, is_true, weights)
    return float(roc_area(true, false)) if true.any() and false.any() else None


def average_precision(scores: Floats, is_true: Flags, weights: Floats | None = None) -> float | None:
    """The area under the curve of precision and recall, in steps, as scikit-learn takes it."""
    true, false = _by_score(scores, is_true, weights)
    return precision_area(true, false) if true.any() else None


def _by_score(scores: Floats, is_true: Flags, weights: Floats | None) -> tuple[Floats, Floats]:
    weights = np.ones(len(scores)) if weights is None else weights
    levels = np.unique(scores, return_inverse=True)[1]
    true, false = (np.bincount(levels, weights * chosen).astype(np.float64) for chosen in (is_true, ~is_true))
    return true, false


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
