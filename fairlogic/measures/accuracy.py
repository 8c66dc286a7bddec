"""How well scores match the truth. A figure that is undefined is None."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats


def area_under_roc(scores: Floats, is_true: Flags, weights: Floats | None = None) -> float | None:
    """The chance that a true case outscores a false one, a tie counting half."""
    weights = np.ones(len(scores)) if weights is None else weights
    levels = np.unique(scores, return_inverse=True)[1]
    true = np.bincount(levels, weights * is_true)
    false = np.bincount(levels, weights * ~is_true)
    return _ratio(true @ (np.cumsum(false) - false / 2), true.sum() * false.sum())


def average_precision(scores: Floats, is_true: Flags, weights: Floats | None = None) -> float | None:
    """The area under the curve of precision and recall, in steps, as scikit-learn takes it."""
    weights = np.ones(len(scores)) if weights is None else weights
    levels = np.unique(-scores, return_inverse=True)[1]
    true = np.bincount(levels, weights * is_true)
    precisions = np.cumsum(true) / np.maximum(np.cumsum(np.bincount(levels, weights)), 1e-300)
    return _ratio(true @ precisions, true.sum())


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


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
