"""Reads LightGBM's trees from its dump of the model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.reading.class_checks import (
    check_exact_class,
    check_fields,
    check_settings,
)
from fairlogic.predictors.reading.parts import Parts, Tree, Trees, alone
from fairlogic.predictors.reading.responses import Link
from fairlogic.runtime.arrays import Floats

# LightGBM's constant is a 32-bit number.
_ZERO = float(np.float32(1e-35))
# The estimator's own settings. None of them changes an answer.
_ESTIMATOR_SETTINGS = ("class_weight", "importance_type", "silent", "verbose_eval")
# By objective.
_CLASSIFIERS: dict[str, Link] = {"binary": "logistic", "cross_entropy": "logistic"}
_REGRESSORS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
}
_MODEL_FIELDS = (
    *("objective", "average_output", "num_class", "num_tree_per_iteration"),
    *("tree_info", "pandas_categorical"),
    *("name", "version", "label_index", "max_feature_idx", "feature_names", "feature_infos"),
    *("feature_importances", "monotone_constraints"),
)
_TREE_FIELDS = ("tree_structure", "tree_index", "num_leaves", "num_cat", "shrinkage")
_NODE_FIELDS = frozenset(
    (
        *("split_feature", "threshold", "decision_type", "default_left", "missing_type"),
        *("left_child", "right_child", "leaf_value"),
        *("split_index", "split_gain", "internal_value", "internal_weight", "internal_count"),
        *("leaf_index", "leaf_weight", "leaf_count"),
    )
)


def read_served_booster(predictor: Predictor) -> Parts:
    """A `Booster` that classifies, or gives values."""
    check_exact_class(predictor.model, "lightgbm", "Booster")
    return alone("Booster", read_lightgbm_booster(predictor.model, _CLASSIFIERS | _REGRESSORS))


def read_lightgbm_regressor(model: Any) -> Trees:
    """An `LGBMRegressor`."""
    return read_lightgbm_estimator(model, _REGRESSORS)


def read_lightgbm_estimator(model: Any, links: Mapping[str, Link] = _CLASSIFIERS) -> Trees:
    """An estimator. It hands all its settings to `predict`, and some change the answers there."""
    booster = model.booster_
    check_exact_class(booster, "lightgbm", "Booster")
    check_settings(model, {*_ESTIMATOR_SETTINGS, *_training_settings(booster)})
    return read_lightgbm_booster(booster, links)


def _training_settings(booster: Any) -> set[str]:
    """The settings that LightGBM records with a model, under all their names. They only shape the trees."""
    from lightgbm.basic import _ConfigAliases

    recorded = re.findall(r"^\[(\w+): ", booster.model_to_string(num_iteration=1), re.MULTILINE)
    return set(_ConfigAliases.get(*recorded))


def read_lightgbm_booster(booster: Any, links: Mapping[str, Link] = _CLASSIFIERS) -> Trees:
    """A `Booster` with one of these objectives, as far as its best round if it has one."""
    saved = booster.dump_model()
    check_fields(saved, _MODEL_FIELDS, "LightGBM")
    objective, *settings = saved.get("objective", "custom").split()
    if objective not in links:
        raise Unreadable(f"LightGBM with the objective {objective}")
    options = dict(setting.partition(":")[::2] for setting in settings)
    if "sqrt" in options:
        raise Unreadable("LightGBM with `reg_sqrt`")
    check_fields(options, ("sigmoid",), "LightGBM")
    trees = list(map(_tree, saved["tree_info"]))
    scale = float(options.get("sigmoid", 1))
    if saved["average_output"]:
        scale /= len(trees)
    seen = [saved["feature_infos"].get(name, {}).get("values", ()) for name in saved["feature_names"]]
    return Trees(
        trees=trees,
        cast=_flushed_to_zero,
        link=links[objective],
        margin_scale=1 / scale,
        scale=scale,
        coded=booster.pandas_categorical,
        trained_codes={index: [code for code in codes if code >= 0] for index, codes in enumerate(seen)},
        rounds_whole_numbers=True,
        library="LightGBM",
    )


def _flushed_to_zero(values: Floats) -> Floats:
    return np.where(np.abs(values) <= _ZERO, 0.0, values)


def _tree(saved: dict[str, Any]) -> Tree:
    check_fields(saved, _TREE_FIELDS, "LightGBM's trees")
    size = 2 * saved["num_leaves"] - 1
    feature = np.full(size, -1)
    left = np.full(size, -1)
    threshold = np.zeros(size)
    value = np.zeros((size, 1))
    missing_left = np.zeros(size, bool)
    zero_is_missing = np.zeros(size, bool)
    categories: dict[int, Sequence[int]] = {}
    nodes = [saved["tree_structure"]]
    for number, node in enumerate(nodes):
        _check_node(node)
        if "split_feature" not in node:
            value[number] = node["leaf_value"]
            continue
        feature[number] = node["split_feature"]
        left[number] = len(nodes)
        nodes += [node["left_child"], node["right_child"]]
        if node["decision_type"] == "==":
            categories[number] = list(map(int, str(node["threshold"]).split("||")))
            continue
        threshold[number] = node["threshold"]
        zero_is_missing[number] = node["missing_type"] == "Zero"
        if node["missing_type"] == "None":
            # A feature that was never missing in training takes a missing value for 0.
            missing_left[number] = node["threshold"] >= 0
        else:
            missing_left[number] = node["default_left"]
    right = np.where(left < 0, -1, left + 1)
    return Tree(feature, threshold, left, right, missing_left, value, categories, zero_is_missing)


def _check_node(node: dict[str, Any]) -> None:
    if "leaf_coeff" in node:
        raise Unreadable("LightGBM with linear trees")
    if not node.keys() <= _NODE_FIELDS:
        check_fields(node, _NODE_FIELDS, "LightGBM's trees")
    if "split_feature" in node:
        check_fields([node["decision_type"]], ("<=", "=="), "LightGBM's trees")
        check_fields([node["missing_type"]], ("None", "Zero", "NaN"), "LightGBM's trees")
