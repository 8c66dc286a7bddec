"""Reads CatBoost's trees, which split numbers and one-hot categories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.catboost.saved import as_json, hashes_of
from fairlogic.predictors.reading.class_checks import check_fields
from fairlogic.predictors.reading.feeds import TEXT, Feed, Source
from fairlogic.predictors.reading.parts import Parts, Tree, Trees, alone, in_single_precision
from fairlogic.predictors.reading.responses import Link, ResponseCut

_FIELDS = ("ctr_data", "features_info", "model_info", "oblivious_trees", "trees", "scale_and_bias")
_LINKS: dict[str, Link] = {"RawFormulaVal": "identity", "Exponent": "log"}


def read_classifier(model: Any) -> Parts:
    """With the threshold that it keeps, if one was set."""
    parts = _read(model, "logistic")
    threshold = model.get_probability_threshold()
    return parts if threshold == 0.5 else replace(parts, cut=ResponseCut("chance", threshold, is_strict=True))


def read_regressor(model: Any) -> Parts:
    """Its value is its sum or, under a Poisson or Tweedie loss, the exponential of that."""
    if (kind := model._get_default_prediction_type()) not in _LINKS:
        raise Unreadable(f"CatBoost with the prediction type {kind}")
    return _read(model, _LINKS[kind])


def read_plain(model: Any) -> Parts:
    """A `CatBoost`, which gives its sum."""
    return _read(model, "identity")


def _read(model: Any, link: Link) -> Parts:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Unreadable("CatBoost with text or embedding features")
    saved = as_json(model)
    check_fields(saved, _FIELDS, "CatBoost")
    scale, biases = saved["scale_and_bias"]
    if len(biases) != 1:
        raise Unreadable(f"CatBoost with {len(biases)} outputs")
    features = _Features(saved["features_info"], model.feature_names_)
    trees = [
        *(_symmetric(tree, features) for tree in saved.get("oblivious_trees", ())),
        *(_nested(tree, features) for tree in saved.get("trees", ())),
    ]
    steps = [Feed(features.sources)]
    core = Trees(trees, in_single_precision, link, 1.0, offset=biases[0], scale=scale, own_steps=steps)
    return alone(type(model).__name__, core)


class _Features:
    """Each number, and then a 0 or 1 for each category that a split names."""

    def __init__(self, info: Mapping[str, Any], names: Sequence[str]) -> None:
        categorical = info.get("categorical_features", [])
        for statistic in info.get("ctrs", ()):
            place = categorical[statistic["elements"][0]["cat_feature_index"]]["flat_feature_index"]
            raise Unreadable(
                f"CatBoost's target statistics of `{names[place]}`; "
                "train it with a `one_hot_max_size` of at least the number of categories"
            )
        self._numbers = info.get("float_features", [])
        self.sources = [Source(own["flat_feature_index"], "float32") for own in self._numbers]
        self._places: dict[tuple[int, int], int] = {}
        for own in categorical:
            hashes = own.get("values", [])
            first = len(self._numbers) + len(self._places)
            self._places |= {(own["feature_index"], value): first + at for at, value in enumerate(hashes)}
            # A category that no split names still needs its column's values to be listed.
            hashes = hashes or [None]
            self._places.setdefault((own["feature_index"], hashes[0]), first)
            encode = partial(_one_hot, hashes)
            self.sources.append(Source(own["flat_feature_index"], TEXT, np.nan, encode, len(hashes), ()))

    def test(self, split: Mapping[str, Any]) -> tuple[int, float, bool]:
        """A split's feature, the threshold up to which that goes left, and whether a blank goes left."""
        if split["split_type"] == "OneHotFeature":
            return self._places[split["cat_feature_index"], split["value"]], 0.5, True
        if split["split_type"] != "FloatFeature":
            raise Unreadable(f"CatBoost's splits of the type {split['split_type']}")
        index = split["float_feature_index"]
        return index, split["border"], self._numbers[index]["nan_value_treatment"] != "AsTrue"


def _one_hot(hashes: Sequence[int | None], cells: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.array(hashes_of(cells.tolist()))[:, None] == np.array(hashes))


def _symmetric(saved: Mapping[str, Any], features: _Features) -> Tree:
    """Each level has one split. The last split gives the highest bit of a leaf's number."""
    tests = [features.test(split) for split in reversed(saved["splits"] or [])]
    leaves = np.array(saved["leaf_values"], np.float64)
    by_node = np.repeat(np.array([*tests, (-1, 0.0, True)]), 2 ** np.arange(len(tests) + 1), axis=0)
    nodes = np.arange(len(by_node))
    is_split = by_node[:, 0] >= 0
    return Tree(
        feature=by_node[:, 0].astype(np.int64),
        threshold=in_single_precision(by_node[:, 1]),
        left=np.where(is_split, 2 * nodes + 1, -1),
        right=np.where(is_split, 2 * nodes + 2, -1),
        missing_left=by_node[:, 2] > 0,
        value=np.append(np.zeros(len(leaves) - 1), leaves)[:, None],
    )


def _nested(saved: Mapping[str, Any], features: _Features) -> Tree:
    nodes = [saved]
    rows = []
    for node in nodes:
        if "split" in node:
            rows.append((*features.test(node["split"]), len(nodes), len(nodes) + 1, 0.0))
            nodes += [node["left"], node["right"]]
        else:
            rows.append((-1, 0.0, True, -1, -1, node["value"]))
    feature, threshold, missing_left, left, right, value = map(np.array, zip(*rows, strict=True))
    return Tree(feature, in_single_precision(threshold), left, right, missing_left, value[:, None])
