"""scikit-learn's files. It follows a tree's indices unchecked, so skops leaves trees to us to check."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error, listing
from fairlogic.language.text_files import read_bytes
from fairlogic.predictors.libraries.scikit_learn.structure import contents_of
from fairlogic.predictors.model_files import FileForm, ModelFile, Saver, points_inside

_TREE = "sklearn.tree._tree.Tree"
_HISTOGRAM_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
# A plain list, in which scikit-learn 1.6 keeps the columns that a transformer leaves over.
_COLUMN_LIST = "sklearn.compose._column_transformer._RemainderColsList"


def _load_skops(file: ModelFile) -> Any:
    import skops.io

    content = read_bytes(file.path, file.at)
    unknown = skops.io.get_untrusted_types(data=content)
    if foreign := [name for name in unknown if name not in (_TREE, _HISTOGRAM_TREE, _COLUMN_LIST)]:
        file.need_trust(f"{file.reference} holds types that can run code: {listing(foreign)}")
    model = skops.io.loads(content, trusted=unknown)
    if not file.trust and not _has_sound_trees(model):
        raise error(
            f"{file.reference} is damaged: a node of one of its trees points outside the tree", file.at
        )
    return model


def _has_sound_trees(model: Any) -> bool:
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
            pending += [(child, features) for child in contents_of(part)]
    return True


def _load_pickle(file: ModelFile) -> Any:
    import joblib

    return joblib.load(file.path)


def _save_skops(model: Any, path: Path) -> None:
    import skops.io

    skops.io.dump(model, path)


def _save_pickle(model: Any, path: Path) -> None:
    import pickle

    path.write_bytes(pickle.dumps(model))


_PICKLES = (".pkl", ".pickle", ".joblib")
PICKLE_FILE = FileForm(suffixes=_PICKLES, load=_load_pickle, risk="loading the pickle {} can run any code")
FILES = (FileForm(suffixes=[".skops"], load=_load_skops, risk=None), PICKLE_FILE)
PICKLE_SAVERS: dict[str, Saver] = dict.fromkeys(_PICKLES, _save_pickle)
SAVERS: dict[str, Saver] = {".skops": _save_skops, **PICKLE_SAVERS}
