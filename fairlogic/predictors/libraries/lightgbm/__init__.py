"""LightGBM. It follows the indices in a file's trees unchecked, so they are checked here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import Diagnostic
from fairlogic.language.text_files import read_text
from fairlogic.predictors.libraries.boosters import booster_of, save_booster
from fairlogic.predictors.libraries.lightgbm import retraining, trees
from fairlogic.predictors.libraries.lightgbm.predictor import (
    LightGbmPredictor,
    lightgbm_expectations,
    lightgbm_notes,
)
from fairlogic.predictors.libraries.scikit_learn.files import SAVERS
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.model_files import DAMAGED, MOST_MODEL_BYTES, FileForm, ModelFile, points_inside
from fairlogic.predictors.protocol import Expectation, base_classes, packages_of
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Retraining


class _Traits(EstimatorTraits):
    ignores_names = True

    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
        booster = booster_of(model)
        return [] if booster is None else lightgbm_expectations(booster, values)

    def notes(self, model: Any, name: str) -> list[Diagnostic]:
        booster = booster_of(model)
        return [] if booster is None else lightgbm_notes(booster, name)

    def gives_margins(self, model: Any) -> bool:
        """It does under a custom objective."""
        return callable(getattr(model, "_objective", None))

    def loss(self, model: Any) -> Loss:
        own = retraining.saved_settings(booster_of(model))
        return Loss.called(own.get("objective"), own.get("tweedie_variance_power"), own.get("alpha"))

    def fitted_settings(self, model: Any) -> dict[str, Any]:
        return {} if booster_of(model) is None else retraining.fitted_settings(model)

    def check_refitted(self, before: Any, after: Any) -> None:
        if (
            booster_of(before) is not None
            and "lightgbm" in packages_of(after)
            and booster_of(after) is not None
        ):
            retraining.check_categories_kept(before, after)


def _load(file: ModelFile) -> Any:
    import lightgbm

    text = read_text(file.path, most=MOST_MODEL_BYTES)
    if not text.startswith("tree\n"):
        raise ValueError("this is not a file that LightGBM's `save_model` wrote")
    if not _is_sound_file(text):
        raise ValueError(DAMAGED)
    # Given the sizes, it parses the trees in threads, where any error ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _is_sound_file(text: str) -> bool:
    body, _, ending = text.partition("\nend of trees\n")
    header, *blocks = map(_fields, re.split(r"\nTree=\d+\n", body))
    _, last_heading, last = ending.partition("\nend of parameters\n")
    if not last_heading or len(blocks) != len(header.get("tree_sizes", "").split()):
        return False
    if not all(_is_sound_tree(tree, int(header["max_feature_idx"]) + 1) for tree in blocks):
        return False
    # The Python package ends the file with the names of the categories; LightGBM's own program does not.
    return bool(re.fullmatch(r"(pandas_categorical:(null|\[.*\]))?", last.strip()))


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.split("\n") if "=" in line)


def _is_sound_tree(tree: dict[str, str], features: int) -> bool:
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


LIBRARY = Library(
    name="LightGBM",
    packages={"lightgbm": "lightgbm"},
    extra="lightgbm",
    accepts=lambda model: ("lightgbm", "Booster") in base_classes(model),
    adapt=LightGbmPredictor,
    files=[FileForm(suffixes=[".txt", ".lgb"], load=_load, risk=None)],
    readers=Readers(
        classifiers={"LGBMClassifier": trees.read_lightgbm_estimator, "Booster": trees.read_lightgbm_booster},
        regressors={"LGBMRegressor": trees.read_lightgbm_regressor},
        served=trees.read_served_booster,
    ),
    retraining=Retraining(
        retraining.train_lightgbm,
        lost_settings=retraining.lost_settings,
        class_weights=retraining.class_weights,
    ),
    savers={".txt": save_booster, ".lgb": save_booster, **SAVERS},
    traits=_Traits(),
)
