"""How well scores and decisions match the truth. A figure that is undefined is None."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.measures.statistics.ranking import precision_area, roc_area
from fairlogic.runtime.arrays import Flags, Floats


def against_truth(scores: Floats, truth: Floats, threshold: float) -> dict[str, float | None]:
    """For all but the two errors, a score or a truth counts as true from `threshold`."""
    is_said = scores >= threshold
    is_true = truth >= threshold
    hits = (is_said & is_true).sum()
    errors = np.abs(scores - truth)
    return {
        "auc": area_under_roc(scores, is_true),
        "auc_pr": average_precision(scores, is_true),
        "f1": _ratio(2 * hits, is_said.sum() + is_true.sum()),
        "precision": _ratio(hits, is_said.sum()),
        "recall": _ratio(hits, is_true.sum()),
        "accuracy": _ratio((is_said == is_true).sum(), len(scores)),
        "mse": _ratio(errors @ errors, len(scores)),
        "mae": _ratio(errors.sum(), len(scores)),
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


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
