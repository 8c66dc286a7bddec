"""Reads XGBoost's and LightGBM's own files. Both follow a tree's indices unchecked, so we check them."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from fairlogic.language.text_files import read_bytes, read_text
from fairlogic.predictors.libraries.scikit_learn.files import points_inside

MOST_MODEL_BYTES = 4 << 30
_DAMAGED = "the file is damaged, or cut short"


def read_xgboost(path: Path) -> Any:
    """An `xgboost.Booster` from a .json or .ubj file."""
    import xgboost

    content = read_bytes(path)
    if path.suffix.lower() == ".json":
        content = read_text(path, most=MOST_MODEL_BYTES).encode()
        _check_xgboost(json.loads(content))
    elif not content.startswith(b"{") or not content.endswith(b"}"):
        raise ValueError(_DAMAGED)
    booster = xgboost.Booster(model_file=bytearray(content))
    _check_xgboost(json.loads(booster.save_raw("json")))
    return booster


def xgboost_trees(learner: dict[str, Any]) -> list[dict[str, Any]]:
    """The trees of a saved model. A linear model has none."""
    booster = learner["gradient_booster"]
    return list(booster.get("gbtree", booster)["model"].get("trees", ()))


def _check_xgboost(saved: Any) -> None:
    if not isinstance(saved, dict) or "learner" not in saved:
        raise ValueError("this is not a file that XGBoost's `save_model` wrote")
    features = int(saved["learner"]["learner_model_param"]["num_feature"])
    for tree in xgboost_trees(saved["learner"]):
        left = np.array(tree["left_children"], np.int64)
        right = np.array(tree["right_children"], np.int64)
        feature = np.array(tree["split_indices"], np.int64)
        is_whole = len(left) == len(right) == len(feature) == int(tree["tree_param"]["num_nodes"])
        if not is_whole or not points_inside(left != -1, left, right, feature, features):
            raise ValueError(_DAMAGED)


def read_lightgbm(path: Path) -> Any:
    """A `lightgbm.Booster` from its text file."""
    import lightgbm

    text = read_text(path, most=MOST_MODEL_BYTES)
    if not text.startswith("tree\n"):
        raise ValueError("this is not a file that LightGBM's `save_model` wrote")
    body, _, ending = text.partition("\nend of trees\n")
    header, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
    has_ending = "\nend of parameters\n" in ending
    if not has_ending or len(trees) != len(header.get("tree_sizes", "").split()):
        raise ValueError(_DAMAGED)
    if not all(_is_sound_lightgbm_tree(tree, int(header["max_feature_idx"]) + 1) for tree in trees):
        raise ValueError(_DAMAGED)
    # The Python package ends the file with the names of the categories; LightGBM's own program does not.
    last = ending.partition("\nend of parameters\n")[2].strip()
    if last and not re.fullmatch(r"pandas_categorical:(null|\[.*\])", last):
        raise ValueError(_DAMAGED)
    # Given the sizes, it parses the trees in threads, where any error ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.split("\n") if "=" in line)


def _is_sound_lightgbm_tree(tree: dict[str, str], features: int) -> bool:
    """A child below 0 is a leaf: -1 is the first."""
    leaves = int(tree.get("num_leaves", 0))
    if leaves < 1 or len(tree.get("leaf_value", "").split()) != leaves:
        return False
    if leaves == 1:
        return True
    keys = ("left_child", "right_child", "split_feature", "threshold", "decision_type")
    if any(len(tree.get(key, "").split()) != leaves - 1 for key in keys):
        return False

    def nodes(key: str) -> Any:
        """With the leaves numbered on after the splits."""
        children = np.array(tree[key].split(), np.int64)
        return np.pad(np.where(children < 0, leaves - 1 + ~children, children), (0, leaves))

    feature = np.pad(np.array(tree["split_feature"].split(), np.int64), (0, leaves))
    is_split = np.arange(2 * leaves - 1) < leaves - 1
    return points_inside(is_split, nodes("left_child"), nodes("right_child"), feature, features)
