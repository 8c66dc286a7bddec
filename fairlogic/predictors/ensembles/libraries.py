"""Each library's trees, with its exact way of sending a feature left or right."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fairlogic.predictors.ensembles.neutral import Flags, Floats, Indices, Unreadable
from fairlogic.predictors.protocol import base_classes

# LightGBM's constant is a 32-bit number.
_LIGHTGBM_ZERO = float(np.float32(1e-35))


@dataclass(frozen=True, eq=False)
class Tree:
    """A leaf has feature -1.

    A feature goes left if its cast is at most the threshold, or is in `categories`.
    """

    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    missing_left: Flags
    # What each leaf adds; for a forest, a column for each class.
    value: Floats
    categories: dict[int, Sequence[int]] = field(default_factory=dict)
    zero_is_missing: Flags | None = None


@dataclass(frozen=True, eq=False)
class Trees:
    """`roundoff` is that of one addition.

    `coded` has the categories of the features that a frame may hold as such.
    """

    trees: Sequence[Tree]
    cast: Callable[[Floats], Floats]
    link: Literal["logistic", "mean"]
    offset: float = 0.0
    scale: float = 1.0
    roundoff: float = 2.0**-52
    coded: Sequence[Sequence[Any]] | None = None
    sparse_zero_is_missing: bool = False


def read_trees(model: Any) -> Trees:
    bases = base_classes(model)
    if len(getattr(model, "classes_", (0, 1))) != 2:
        raise Unreadable(f"{type(model).__name__} with {len(model.classes_)} classes")
    for base, reader in _READERS.items():
        if base in bases:
            return reader(model)
    raise Unreadable(type(model).__name__)


def _single(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _scikit_tree(estimator: Any) -> Tree:
    tree = estimator.tree_
    feature = np.where(tree.children_left < 0, -1, tree.feature)
    missing_left = tree.missing_go_to_left.astype(bool)
    return Tree(
        feature, tree.threshold, tree.children_left, tree.children_right, missing_left, tree.value[:, 0]
    )


def _forest(model: Any) -> Trees:
    return Trees(list(map(_scikit_tree, getattr(model, "estimators_", [model]))), _single, "mean")


def _gradient_boosting(model: Any) -> Trees:
    if model.init not in (None, "zero"):
        raise Unreadable("GradientBoostingClassifier with an `init` model")
    factor = 2 if model.loss == "exponential" else 1
    offset = float(model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0, 0])
    trees = list(map(_scikit_tree, model.estimators_[:, 0]))
    return Trees(trees, _single, "logistic", factor * offset, factor * model.learning_rate)


def _histogram_boosting(model: Any) -> Trees:
    trees = []
    for (predictor,) in model._predictors:
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        categories: dict[int, Sequence[int]] = {
            node: np.flatnonzero(
                np.unpackbits(bitsets[nodes["bitset_idx"][node]].view(np.uint8), bitorder="little")
            ).tolist()
            for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist()
        }
        feature = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
        routes = nodes["left"], nodes["right"], nodes["missing_go_to_left"].astype(bool)
        trees.append(Tree(feature, nodes["num_threshold"], *routes, nodes["value"][:, None], categories))
    return Trees(trees, np.asarray, "logistic", float(model._baseline_prediction.item()))


def _xgboost(model: Any) -> Trees:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_raw("json"))["learner"]
    kind, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    if (kind, objective) != ("gbtree", "binary:logistic") or not math.isnan(
        getattr(model, "missing", math.nan)
    ):
        raise Unreadable(f"XGBoost with {kind}, {objective} and missing={getattr(model, 'missing', 'nan')}")
    saved, best = learner["gradient_booster"]["model"], booster.attr("best_iteration")
    used = saved["trees"][: None if best is None else saved["iteration_indptr"][int(best) + 1]]
    chance = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    coded = None
    if "c" in (booster.feature_types or ()) and not booster.get_categories().empty():
        known = booster.get_categories(export_to_arrow=True).to_arrow()
        coded = [values.to_pylist() for _, values in known if values is not None]
    offset = math.log(chance / (1 - chance))
    return Trees(list(map(_xgboost_tree, used)), _single, "logistic", offset, 1.0, 2.0**-24, coded, True)


def _xgboost_tree(saved: dict[str, Any]) -> Tree:
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    numbers, missing_left = (
        np.array(saved["split_conditions"], np.float32),
        np.array(saved["default_left"], bool),
    )
    # Its test is `<`, and the categories that it lists go right.
    threshold = np.nextafter(numbers, np.float32(-np.inf)).astype(np.float64)
    spans = zip(
        saved["categories_nodes"], saved["categories_segments"], saved["categories_sizes"], strict=True
    )
    categories = {
        node: saved["categories"][start : start + size] for node, start, size in spans if left[node] >= 0
    }
    swapped = np.isin(np.arange(len(left)), list(categories))
    routes = np.where(swapped, right, left), np.where(swapped, left, right), missing_left ^ swapped
    feature = np.where(left < 0, -1, saved["split_indices"])
    return Tree(feature, threshold, *routes, numbers.astype(np.float64)[:, None], categories)


def _lightgbm(model: Any) -> Trees:
    booster = getattr(model, "booster_", model)
    saved = booster.dump_model()
    name, *settings = saved.get("objective", "custom").split()
    if name not in ("binary", "cross_entropy") or str(booster.params.get("linear_tree")).lower() in (
        "true",
        "1",
    ):
        raise Unreadable(f"LightGBM with the objective {name}, or with linear trees")
    trees = [_lightgbm_tree(tree["tree_structure"]) for tree in saved["tree_info"]]
    scale = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    scale /= len(trees) if saved["average_output"] else 1

    def cast(values: Floats) -> Floats:
        return np.where(np.abs(values) <= _LIGHTGBM_ZERO, 0.0, values)

    return Trees(trees, cast, "logistic", 0.0, scale, coded=booster.pandas_categorical)


def _lightgbm_tree(root: dict[str, Any]) -> Tree:
    nodes, rows, categories = [root], [], dict[int, Sequence[int]]()
    for number, node in enumerate(nodes):
        if "split_feature" not in node:
            rows.append((-1, 0.0, -1, -1, False, node["leaf_value"], False))
            continue
        threshold, kind, missing_left = node["threshold"], node["missing_type"], node["default_left"]
        if node["decision_type"] == "==":
            categories[number] = list(map(int, str(threshold).split("||")))
            threshold, kind, missing_left = 0.0, "NaN", False
        elif kind == "None":
            missing_left = threshold >= 0
        rows.append(
            (node["split_feature"], threshold, len(nodes), len(nodes) + 1, missing_left, 0.0, kind == "Zero")
        )
        nodes += [node["left_child"], node["right_child"]]
    columns: Iterable[Any] = map(np.array, zip(*rows, strict=True))
    feature, thresholds, left, right, missing, value, zeros = columns
    return Tree(
        feature,
        thresholds.astype(float),
        left,
        right,
        missing,
        value.astype(float)[:, None],
        categories,
        zeros,
    )


_READERS: dict[tuple[str, str], Callable[[Any], Trees]] = {
    ("xgboost", "XGBClassifier"): _xgboost,
    ("xgboost", "Booster"): _xgboost,
    ("lightgbm", "LGBMClassifier"): _lightgbm,
    ("lightgbm", "Booster"): _lightgbm,
    ("sklearn", "DecisionTreeClassifier"): _forest,
    ("sklearn", "ForestClassifier"): _forest,
    ("sklearn", "GradientBoostingClassifier"): _gradient_boosting,
    ("sklearn", "HistGradientBoostingClassifier"): _histogram_boosting,
}


def hard_voting(model: Any) -> Any:
    """A copy of a forest, or of a pipeline that ends in one, in which each tree has one whole vote."""
    copied = forest = deepcopy(getattr(model, "best_estimator_", model))
    while hasattr(forest, "steps"):
        forest = forest.steps[-1][1]
    if not base_classes(forest) & {("sklearn", "ForestClassifier"), ("sklearn", "DecisionTreeClassifier")}:
        raise Unreadable(f"hard voting by {type(forest).__name__}, which is no forest")
    for estimator in getattr(forest, "estimators_", [forest]):
        value = estimator.tree_.value
        value[:] = np.arange(value.shape[2]) == value.argmax(axis=2)[..., None]
    return copied
