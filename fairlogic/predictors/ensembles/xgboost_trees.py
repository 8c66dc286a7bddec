"""Reads XGBoost's trees from its saved form."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from fairlogic.predictors.boosters import xgboost_categories, xgboost_rounds
from fairlogic.predictors.ensembles.genuine import check_fields, check_settings, check_unpatched, class_of
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.predictors.ensembles.trees import Tree, Trees, in_single_precision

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
)
_LEARNER_FIELDS = (
    *("attributes", "feature_names", "feature_types", "gradient_booster", "learner_model_param", "objective"),
)
_PARAMETER_FIELDS = ("base_score", "boost_from_average", "num_class", "num_feature", "num_target")
_MODEL_FIELDS = ("cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees")
_TREE_FIELDS = (
    *("left_children", "right_children", "split_indices", "split_conditions", "split_type", "default_left"),
    *("categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("base_weights", "id", "loss_changes", "parents", "sum_hessian", "tree_param"),
)


def read_xgboost_estimator(model: Any) -> Trees:
    """An `XGBClassifier`, as far as the rounds that its `predict` uses."""
    check_settings(model, _SETTINGS)
    if model.missing is not None and not math.isnan(model.missing):
        raise Unreadable(f"{type(model).__name__} with the setting `missing`")
    booster = model.get_booster()
    if class_of(booster) != ("xgboost", "Booster"):
        raise Unreadable(type(booster).__name__)
    check_unpatched(booster)
    return read_xgboost_booster(booster, xgboost_rounds(booster, as_estimator=True))


def read_xgboost_booster(booster: Any, rounds: int) -> Trees:
    """The first `rounds` rounds of a `Booster`."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    _check_kind(learner)
    saved = learner["gradient_booster"]["model"]
    chance = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    kinds = zip(booster.feature_types or (), xgboost_categories(booster), strict=False)
    coded = [known for kind, known in kinds if kind == "c"]
    return Trees(
        trees=list(map(_tree, saved["trees"][: saved["iteration_indptr"][rounds]])),
        cast=in_single_precision,
        link="logistic",
        offset=math.log(chance / (1 - chance)),
        roundoff=2.0**-24,
        coded=coded if any(known is not None for known in coded) else None,
        sparse_zero_is_missing=True,
    )


def _check_kind(learner: dict[str, Any]) -> None:
    booster = learner["gradient_booster"]
    if booster["name"] == "dart" or "weight_drop" in booster.get("model", ()):
        raise Unreadable("XGBoost with DART's dropout")
    if booster["name"] != "gbtree":
        raise Unreadable(f"XGBoost with the booster {booster['name']}")
    if learner["objective"]["name"] != "binary:logistic":
        raise Unreadable(f"XGBoost with the objective {learner['objective']['name']}")
    check_fields(learner, _LEARNER_FIELDS, "XGBoost")
    check_fields(learner["learner_model_param"], _PARAMETER_FIELDS, "XGBoost")
    check_fields(booster, ("model", "name"), "XGBoost")
    check_fields(booster["model"], _MODEL_FIELDS, "XGBoost")
    if learner["learner_model_param"].get("num_target", "1") != "1":
        raise Unreadable("XGBoost with several outputs")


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
