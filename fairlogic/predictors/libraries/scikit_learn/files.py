"""scikit-learn follows a tree's node indices unchecked, so skops leaves trees to us to check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_TREE = "sklearn.tree._tree.Tree"
_HISTOGRAM_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
TREE_TYPES = (_TREE, _HISTOGRAM_TREE)


def has_sound_trees(model: Any) -> bool:
    """Whether every tree inside `model` points only at nodes and features that exist."""
    pending = [(model, np.inf)]
    seen = set()
    while pending:
        part, features = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        features = getattr(part, "__dict__", {}).get("n_features_in_", features)
        kind = f"{type(part).__module__}.{type(part).__name__}"
        if kind == _TREE:
            is_split = part.children_left != -1
            if not points_inside(is_split, part.children_left, part.children_right, part.feature, features):
                return False
        elif kind == _HISTOGRAM_TREE:
            nodes = part.nodes
            bitsets = nodes["bitset_idx"][nodes["is_categorical"] != 0]
            if (bitsets >= len(part.raw_left_cat_bitsets)).any() or not points_inside(
                nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], features
            ):
                return False
        else:
            pending += [(child, features) for child in parts_of(part)]
    return True


def points_inside(is_split: Any, left: Any, right: Any, feature: Any, features: float) -> bool:
    """Whether each split has a real feature, and children that come after it, which also rules out loops."""
    size = len(is_split)
    node = np.arange(size)
    has_children = (node < left) & (left < size) & (node < right) & (right < size)
    is_sound = has_children & (feature >= 0) & (feature < features)
    return size > 0 and bool(is_sound[is_split].all())


def objects_inside(model: Any) -> Iterator[Any]:
    """The model and all that it holds, at any depth, each once."""
    pending = [model]
    # The objects are held too, so that no other takes the identity of one.
    seen = {}
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            pending += parts_of(part)


def parts_of(value: Any) -> Iterable[Any]:
    """What a container or an object holds directly."""
    if isinstance(value, type | ModuleType | FunctionType):
        return ()
    if isinstance(value, np.ndarray):
        return np.asarray(value).flat if value.dtype == object else ()
    if isinstance(value, list | tuple | set):
        return value
    return value.values() if isinstance(value, dict) else getattr(value, "__dict__", {}).values()
