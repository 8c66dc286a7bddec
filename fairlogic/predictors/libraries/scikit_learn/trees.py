"""Reads scikit-learn's trees, forests and boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.scikit_learn.linear import link_of
from fairlogic.predictors.protocol import class_of
from fairlogic.predictors.reading.class_checks import check_fields, check_settings, check_unpatched
from fairlogic.predictors.reading.parts import Tree, Trees, in_single_precision
from fairlogic.predictors.reading.responses import Link

# These shape the trees, and do nothing when a row is answered.
_TRAINING_SETTINGS = (
    *("bootstrap", "ccp_alpha", "class_weight", "criterion", "early_stopping", "interaction_cst"),
    *("l2_regularization", "max_bins", "max_depth", "max_features", "max_iter", "max_leaf_nodes"),
    *("max_samples", "min_impurity_decrease", "min_samples_leaf", "min_samples_split"),
    *("min_weight_fraction_leaf", "monotonic_cst", "n_estimators", "n_iter_no_change", "n_jobs", "oob_score"),
    *("random_state", "scoring", "splitter", "subsample", "tol", "validation_fraction"),
    *("verbose", "warm_start"),
)
FORESTS = ("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier")
REGRESSION_FORESTS = (
    *("DecisionTreeRegressor", "ExtraTreeRegressor", "RandomForestRegressor", "ExtraTreesRegressor"),
)
_MEMBERS = ("DecisionTreeClassifier", "ExtraTreeClassifier", "DecisionTreeRegressor", "ExtraTreeRegressor")
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples", "split_kind", "left_cat_bitset"),
)
_HISTOGRAM_NODE_FIELDS = (
    *("left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "is_leaf", "value"),
    *("is_categorical", "bitset_idx", "bin_threshold", "count", "gain", "depth"),
)
# The factor from the sum of the trees to the logit.
_LOSS_FACTORS = {"log_loss": 1, "exponential": 2}


def read_forest(model: Any) -> Trees:
    """A forest, or a single tree."""
    check_settings(model, _TRAINING_SETTINGS)
    if model.n_outputs_ != 1:
        raise Unreadable(f"{type(model).__name__} with several outputs")
    return Trees(_members(getattr(model, "estimators_", [model])), in_single_precision, "mean")


def read_regression_forest(model: Any) -> Trees:
    """The mean of some regression trees. A single one gives its leaf, with no rounding."""
    forest = replace(read_forest(model), link="identity")
    return replace(forest, scale=1 / len(forest.trees)) if forest.trees[1:] else replace(forest, roundoff=0.0)


def read_boosted_regression(model: Any) -> Trees:
    """A `GradientBoostingRegressor`. Its loss only shapes the trees."""
    check_settings(model, (*_TRAINING_SETTINGS, "init", "learning_rate", "loss", "alpha"))
    if not isinstance(model.init_, str):
        if class_of(model.init_) != ("sklearn", "DummyRegressor"):
            raise Unreadable("GradientBoostingRegressor with an `init` model")
        check_unpatched(model.init_)
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    trees = _members(list(model.estimators_[:, 0]))
    return Trees(trees, in_single_precision, "identity", offset=float(start[0, 0]), scale=model.learning_rate)


def read_gradient_boosting(model: Any) -> Trees:
    """A `GradientBoostingClassifier`."""
    check_settings(model, (*_TRAINING_SETTINGS, "init", "learning_rate", "loss"))
    if model.init not in (None, "zero") or model.loss not in _LOSS_FACTORS:
        raise Unreadable("GradientBoostingClassifier with an `init` model, or an unknown `loss`")
    if not isinstance(model.init_, str):
        if class_of(model.init_) != ("sklearn", "DummyClassifier") or model.init_.strategy != "prior":
            raise Unreadable("GradientBoostingClassifier with an `init` model")
        check_unpatched(model.init_)
    factor = _LOSS_FACTORS[model.loss]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return Trees(
        trees=_members(list(model.estimators_[:, 0])),
        cast=in_single_precision,
        link="logistic",
        margin_scale=1 / factor,
        offset=factor * float(start[0, 0]),
        scale=factor * model.learning_rate,
    )


def read_adaboost(model: Any) -> Trees:
    """An `AdaBoostClassifier` of single trees, each of which gives all its weight to one class."""
    check_settings(model, ("estimator", "n_estimators", "learning_rate", "random_state", "algorithm"))
    if getattr(model, "algorithm", "SAMME") not in ("SAMME", "deprecated"):
        raise Unreadable(f"AdaBoostClassifier with the algorithm {model.algorithm}")
    shares = model.estimator_weights_ / model.estimator_weights_.sum()
    trees = []
    for tree, share in zip(_members(model.estimators_), shares, strict=False):
        if tree.value.shape[1] != 2:
            raise Unreadable("AdaBoostClassifier with a tree that does not have two classes")
        trees.append(replace(tree, value=2 * share * (2 * tree.value.argmax(axis=1)[:, None] - 1)))
    return Trees(trees, in_single_precision, "logistic", margin_scale=1.0)


def _members(estimators: Sequence[Any]) -> list[Tree]:
    for estimator in estimators:
        package, name = class_of(estimator)
        if package != "sklearn" or name not in _MEMBERS:
            raise Unreadable(f"an ensemble with {name} among its trees")
    check_unpatched(*estimators)
    return list(map(_tree, estimators))


def _tree(estimator: Any) -> Tree:
    tree = estimator.tree_
    nodes = tree.__getstate__()["nodes"]
    check_fields(nodes.dtype.names, _NODE_FIELDS, "trees")
    has_categories = "split_kind" in nodes.dtype.names and (nodes["split_kind"] > 0).any()
    if has_categories or getattr(estimator, "_preprocessor", None) is not None:
        raise Unreadable("trees with `categorical_features`")
    return Tree(
        feature=np.where(tree.children_left < 0, -1, tree.feature),
        threshold=tree.threshold,
        left=tree.children_left,
        right=tree.children_right,
        missing_left=tree.missing_go_to_left.astype(bool),
        value=tree.value[:, 0],
    )


def read_histogram_boosting(model: Any) -> Trees:
    """A `HistGradientBoostingClassifier`."""
    return _histogram_boosting(model, "logistic", ())


def read_histogram_regression(model: Any) -> Trees:
    """A `HistGradientBoostingRegressor`."""
    return _histogram_boosting(model, link_of(model._loss), ("loss", "quantile"))


def _histogram_boosting(model: Any, link: Link, settings: Sequence[str]) -> Trees:
    """It encodes its categories itself, and moves them first."""
    check_settings(model, (*_TRAINING_SETTINGS, "categorical_features", "learning_rate", *settings))
    predictors = [predictor for (predictor,) in model._predictors]
    if foreign := set(map(class_of, predictors)) - {("sklearn", "TreePredictor")}:
        raise Unreadable(f"an ensemble with {min(foreign)[1]} among its trees")
    check_unpatched(*predictors)
    return Trees(
        trees=list(map(_histogram_tree, predictors)),
        cast=np.asarray,
        link=link,
        margin_scale=1.0,
        offset=float(model._baseline_prediction.item()),
        own_steps=[] if model._preprocessor is None else [model._preprocessor],
    )


def _histogram_tree(predictor: Any) -> Tree:
    nodes = predictor.nodes
    check_fields(nodes.dtype.names, _HISTOGRAM_NODE_FIELDS, "trees")
    categories: dict[int, Sequence[int]] = {}
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist():
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        categories[node] = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little")).tolist()
    return Tree(
        feature=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
        threshold=nodes["num_threshold"],
        left=nodes["left"],
        right=nodes["right"],
        missing_left=nodes["missing_go_to_left"].astype(bool),
        value=nodes["value"][:, None],
        categories=categories,
    )
