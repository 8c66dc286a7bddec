"""CatBoost."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairlogic.language.text_files import read_bytes, read_text
from fairlogic.predictors.libraries.catboost import trees
from fairlogic.predictors.libraries.catboost.predictor import CatBoostPredictor
from fairlogic.predictors.libraries.catboost.retraining import train_catboost
from fairlogic.predictors.libraries.catboost.saved import catboost_expectations
from fairlogic.predictors.libraries.scikit_learn.files import SAVERS
from fairlogic.predictors.library import EstimatorTraits, Library
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.model_files import DAMAGED, MOST_MODEL_BYTES, FileForm, ModelFile
from fairlogic.predictors.protocol import Expectation, base_classes
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Retraining

_CLASSIFYING_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "Focal")


class _Traits(EstimatorTraits):
    def expectations(self, model: Any, values: Sequence[Sequence[Any]]) -> list[Expectation | None]:
        return catboost_expectations(model, len(values))

    def loss(self, model: Any) -> Loss:
        name, _, listed = str(model.get_all_params().get("loss_function")).partition(":")
        own = dict(pair.partition("=")[::2] for pair in listed.split(";"))
        return Loss.called(name, own.get("variance_power"), own.get("alpha"))


def _load(path: Path, form: str) -> Any:
    """The classifier or the regressor that its loss shows it to be."""
    import catboost

    plain = catboost.CatBoost().load_model(str(path), form)
    loss = str(plain.get_all_params().get("loss_function"))
    is_classifier = len(plain.classes_) or loss.startswith(_CLASSIFYING_LOSSES)
    kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
    return kind().load_model(str(path), form)


def _load_json(file: ModelFile) -> Any:
    saved = json.loads(read_text(file.path, most=MOST_MODEL_BYTES))
    info = saved["features_info"]
    # CatBoost follows these numbers unchecked.
    features = [*info.get("float_features", ()), *info.get("categorical_features", ())]
    tests = sum(
        len(own.get("borders") or own.get("values") or ()) for own in [*features, *info.get("ctrs", ())]
    )
    outputs = len(saved["scale_and_bias"][1])
    for tree in saved.get("oblivious_trees", ()):
        splits = tree["splits"] or []
        is_whole = len(tree["leaf_values"]) == outputs << len(splits)
        if not is_whole or not all(0 <= split["split_index"] < tests for split in splits):
            raise ValueError(DAMAGED)
    return _load(file.path, "json")


def _is_its_json(file: ModelFile) -> bool:
    return b'"features_info"' in read_bytes(file.path, file.at, MOST_MODEL_BYTES)


LIBRARY = Library(
    name="CatBoost",
    packages={"catboost": "catboost"},
    extra="catboost",
    prefixes_kind=False,
    accepts=lambda model: ("catboost", "CatBoost") in base_classes(model),
    adapt=CatBoostPredictor,
    files=[
        FileForm(suffixes=[".cbm", ".cb"], load=lambda file: _load(file.path, "cbm"), risk=None),
        FileForm(suffixes=[".json"], recognises=_is_its_json, load=_load_json, risk=None),
    ],
    readers=Readers(
        wrappers={
            "CatBoostClassifier": trees.read_classifier,
            "CatBoostRegressor": trees.read_regressor,
            "CatBoost": trees.read_plain,
        }
    ),
    retraining=Retraining(train_catboost),
    savers={
        ".cbm": lambda model, path: model.save_model(str(path)),
        ".json": lambda model, path: model.save_model(str(path), format="json"),
        **SAVERS,
    },
    traits=_Traits(),
)
