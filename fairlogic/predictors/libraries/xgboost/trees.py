"""Reads XGBoost's trees from its saved form."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.xgboost.predictor import (
    XgboostPredictor,
    xgboost_categories,
    xgboost_rounds,
)
from fairlogic.predictors.reading.class_checks import (
    check_exact_class,
    check_fields,
    check_settings,
)
from fairlogic.predictors.reading.parts import Parts, Tree, Trees, alone, in_single_precision
from fairlogic.predictors.reading.responses import Link

# What these do is in the saved model, or they do nothing when a row is answered.
_SETTINGS = (
    *("base_score", "booster", "callbacks", "colsample_bylevel", "colsample_bynode", "colsample_bytree"),
    *("device", "early_stopping_rounds", "enable_categorical", "eval_metric", "feature_types"),
    *("feature_weights", "gamma", "grow_policy", "importance_type", "interaction_constraints"),
    *("learning_rate", "max_bin", "max_cat_threshold", "max_cat_to_onehot", "max_delta_step", "max_depth"),
    *("max_leaves", "min_child_weight", "monotone_constraints", "multi_strategy", "n_estimators", "n_jobs"),
    *("num_parallel_tree", "objective", "random_state", "reg_alpha", "reg_lambda", "sampling_method"),
    *("scale_pos_weight", "subsample", "tree_method", "validate_parameters", "verbosity"),
    *("alpha", "eta", "lambda", "min_split_loss", "nthread", "num_class", "seed", "silent", "updater"),
    *("use_label_encoder", "verbose", "rate_drop", "skip_drop", "one_drop", "missing"),
    *("normalize_type", "sample_type", "huber_slope", "quantile_alpha", "tweedie_variance_power"),
)
_CLASSIFIERS = ("binary:logistic", "reg:logistic", "binary:hinge", "binary:logitraw")
_REGRESSORS: dict[str, Link] = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log"),
}
_LEARNER_FIELDS = (
    *("attributes", "feature_names", "feature_types", "gradient_booster", "learner_model_param", "objective"),
)
_PARAMETER_FIELDS = ("base_score", "boost_from_average", "num_class", "num_feature", "num_target")
_MODEL_FIELDS = ("cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop")
_TREE_FIELDS = (
    *("left_children", "right_children", "split_indices", "split_conditions", "split_type", "default_left"),
    *("categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("base_weights", "id", "loss_changes", "parents", "sum_hessian", "tree_param"),
)


def read_xgboost_regressor(model: Any) -> Trees:
    """An `XGBRegressor`."""
    return read_xgboost_estimator(model, _REGRESSORS)


def read_xgboost_estimator(model: Any, objectives: Collection[str] = _CLASSIFIERS) -> Trees:
    """An estimator with one of these objectives, as far as the rounds that its `predict` uses."""
    check_settings(model, _SETTINGS)
    booster = model.get_booster()
    check_exact_class(booster, "xgboost", "Booster")
    trees = _read_rounds(booster, xgboost_rounds(booster, as_estimator=True), objectives, as_estimator=True)
    if model.missing is None or math.isnan(model.missing):
        return trees
    return replace(trees, missing_marker=float(np.float32(model.missing)))


def read_served_booster(predictor: XgboostPredictor) -> Parts:
    """A `Booster`, as far as the rounds that its predictor uses."""
    check_exact_class(predictor.model, "xgboost", "Booster")
    objectives = (*_CLASSIFIERS, *_REGRESSORS)
    return alone(
        "XGBoost", _read_rounds(predictor.model, predictor.rounds, objectives, predictor.as_estimator)
    )


def _read_rounds(booster: Any, rounds: int, objectives: Collection[str], as_estimator: bool) -> Trees:
    """The first `rounds` rounds of a `Booster`, which may be asked as its estimator would ask it."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    saved, dropout_weights = _saved_trees(learner)
    trees = list(map(_tree, saved["trees"][: saved["iteration_indptr"][rounds]]))
    if dropout_weights is not None:
        pairs = zip(trees, np.array(dropout_weights, np.float32)[: len(trees)].tolist(), strict=True)
        trees = [replace(tree, value=tree.value * weight) for tree, weight in pairs]
    offset, link = _start_and_link(learner, objectives, as_estimator)
    kinds = zip(booster.feature_types or (), xgboost_categories(booster), strict=False)
    coded = [known for kind, known in kinds if kind == "c"]
    return Trees(
        trees=trees,
        cast=in_single_precision,
        link=link,
        offset=offset,
        # DART rounds up to four times for each tree.
        roundoff=2.0**-24 if dropout_weights is None else 2.0**-22,
        coded=coded if any(known is not None for known in coded) else None,
        sparse_zero_is_missing=True,
        library="XGBoost",
    )


def _start_and_link(
    learner: dict[str, Any], objectives: Collection[str], as_estimator: bool
) -> tuple[float, Link]:
    objective = learner["objective"]["name"]
    if objective not in objectives:
        raise Unreadable(f"XGBoost with the objective {objective}")
    start = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    if objective in ("binary:logistic", "reg:logistic"):
        # XGBoost takes the odds in 32 bits, which loses digits for a rate near 1.
        odds_against = np.float32(1) / np.float32(start) - np.float32(1)
        return -math.log(odds_against), "logistic"
    if objective == "binary:hinge":
        return start, "none"
    if objective == "binary:logitraw":
        # The estimator cuts even a raw margin at 0.5.
        return (start - 0.5, "none") if as_estimator else (start, "logistic")
    link = _REGRESSORS[objective]
    if link == "log" and not start > 0:
        raise Unreadable(f"XGBoost with the objective {objective}, and a `base_score` of {start:g}")
    return math.log(start) if link == "log" else start, link


def _saved_trees(learner: dict[str, Any]) -> tuple[dict[str, Any], list[float] | None]:
    """The part that has the trees and, for DART, the weight of each."""
    check_fields(learner, _LEARNER_FIELDS, "XGBoost")
    booster = learner["gradient_booster"]
    weights = booster.get("weight_drop")
    if booster["name"] == "dart":
        check_fields(booster, ("gbtree", "name", "weight_drop"), "XGBoost")
        booster = booster["gbtree"]
    if booster["name"] != "gbtree":
        raise Unreadable(f"XGBoost with the booster {booster['name']}")
    check_fields(learner["learner_model_param"], _PARAMETER_FIELDS, "XGBoost")
    check_fields(booster, ("model", "name"), "XGBoost")
    check_fields(booster["model"], _MODEL_FIELDS, "XGBoost")
    if learner["learner_model_param"].get("num_target", "1") != "1":
        raise Unreadable("XGBoost with several outputs")
    return booster["model"], weights or booster["model"].get("weight_drop") or None


def _tree(saved: dict[str, Any]) -> Tree:
    check_fields(saved, _TREE_FIELDS, "XGBoost's trees")
    if int(saved["tree_param"]["size_leaf_vector"]) > 1 or set(saved["split_type"]) - {0, 1}:
        raise Unreadable("XGBoost's trees with vector leaves, or with an unknown kind of split")
    left = np.array(saved["left_children"])
    right = np.array(saved["right_children"])
    # A split's threshold, or a leaf's value.
    numbers = np.array(saved["split_conditions"], np.float32)
    spans = zip(
        saved["categories_nodes"], saved["categories_segments"], saved["categories_sizes"], strict=True
    )
    categories = {
        node: saved["categories"][start : start + size] for node, start, size in spans if left[node] >= 0
    }
    # Its test is `<`, and the categories that it lists go right.
    is_swapped = np.isin(np.arange(len(left)), list(categories))
    return Tree(
        feature=np.where(left < 0, -1, saved["split_indices"]),
        threshold=np.nextafter(numbers, np.float32(-np.inf)).astype(np.float64),
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        missing_left=np.array(saved["default_left"], bool) ^ is_swapped,
        value=numbers.astype(np.float64)[:, None],
        categories=categories,
    )
