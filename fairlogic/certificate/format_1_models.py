"""Which models the release that wrote format 1 could prove. Its certificates rightly excuse the others."""

from __future__ import annotations

from typing import Any

from fairlogic.predictors.ensembles.genuine import class_of

_TREES = (
    *("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"),
    *("GradientBoostingClassifier", "HistGradientBoostingClassifier", "LGBMClassifier"),
)
_STEPS = (
    *("OneHotEncoder", "OrdinalEncoder", "SimpleImputer"),
    *("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"),
)


def was_surely_readable(model: Any) -> bool:
    """False wherever there is any doubt."""
    package, name = class_of(model)
    if name == "Pipeline":
        *steps, (_, last) = model.steps
        return all(_was_plain_step(step, is_only=len(steps) == 1) for _, step in steps) and _was_plain(
            last, steps
        )
    return _was_plain(model, ()) or (package, name) == ("lightgbm", "Booster")


def _was_plain(model: Any, steps: Any) -> bool:
    package, name = class_of(model)
    if package != "xgboost":
        return name in _TREES
    # Zeros that are missing after a sparse step were not always followed.
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    saved = bytes(booster.save_raw("json"))
    missing = getattr(model, "missing", None)
    has_marker = missing is not None and missing == missing
    return not steps and not has_marker and b'"binary:logistic"' in saved and b'"weight_drop"' not in saved


def _was_plain_step(step: Any, is_only: bool) -> bool:
    name = class_of(step)[1]
    if name == "Pipeline":
        return all(_was_plain_step(inner, is_only=len(step.steps) == 1) for _, inner in step.steps)
    if name == "ColumnTransformer":
        parts = [inner for _, inner, _ in step.transformers]
        return (is_only or not step.sparse_output_) and all(_was_plain_step(inner, True) for inner in parts)
    return isinstance(step, str) or (
        name in _STEPS and (is_only or not getattr(step, "sparse_output", False))
    )
