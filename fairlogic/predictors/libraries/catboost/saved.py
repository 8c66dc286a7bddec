"""What a CatBoost model shows of itself in JSON. It keeps a category as a hash, and not by its name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fairlogic.predictors.protocol import Expectation, HashedCategories
from fairlogic.runtime.arrays import Flags

# A table of statistics has the hash h of a category under the key m·m·h, in 64 bits.
_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_KEY = 2**64 - 1


def as_json(model: Any, pool: Any = None) -> dict[str, Any]:
    """The saved model. With a `pool`, it has the hash of each category in that."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        return dict(json.loads(path.read_bytes()))


def hashes_of(values: Sequence[Any]) -> list[int]:
    """CatBoost's own hash of each value, with a sign. It tells these only as it saves a model."""
    import catboost

    texts = [str(int(own) if isinstance(own, float) and own.is_integer() else own) for own in values]
    distinct = [[text] for text in {*texts, "", " "}]
    model = catboost.CatBoostRegressor(1, depth=1, thread_count=1, silent=True, allow_writing_files=False)
    model.fit([[""], [" "]], [0, 1], cat_features=[0])
    listed = as_json(model, catboost.Pool(distinct, cat_features=[0]))["features_info"]["cat_features_hash"]
    by_text = {entry["value"]: entry["hash"] - (entry["hash"] >> 31 << 32) for entry in listed}
    return [by_text[text] for text in texts]


def catboost_expectations(model: Any, count: int) -> list[Expectation | None]:
    """What it knows of each of so many features."""
    expectations: list[Expectation | None] = [None] * count
    if not model.is_fitted() or not model.get_cat_feature_indices() or count != len(model.feature_names_):
        return expectations
    saved = as_json(model)
    for feature in saved["features_info"]["categorical_features"]:
        counted = _counted_keys(saved, feature["feature_index"])
        keys = counted or frozenset(map(_key, feature.get("values", ())))
        hashed = HashedCategories(len(keys), is_complete=bool(counted), knows=partial(_are_among, keys))
        expectations[feature["flat_feature_index"]] = Expectation(hashed=hashed)
    return expectations


def _counted_keys(saved: dict[str, Any], index: int) -> frozenset[int]:
    """The keys of all the categories of one feature, if the model has statistics of that feature alone."""
    alone = [{"cat_feature_index": index, "combination_element": "cat_feature_value"}]
    for name, table in saved.get("ctr_data", {}).items():
        if json.loads(name)["identifier"] == alone:
            return frozenset(map(int, table["hash_map"][:: table["hash_stride"]])) - {_EMPTY_KEY}
    return frozenset()


def _key(signed_hash: int) -> int:
    return _MULTIPLIER * _MULTIPLIER * signed_hash % 2**64


def _are_among(keys: frozenset[int], values: Sequence[Any]) -> Flags:
    return np.array([_key(own) in keys for own in hashes_of(values)], bool)
