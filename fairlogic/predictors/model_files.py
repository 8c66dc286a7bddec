"""Loads a model from a file or a module. Nothing that could run code is loaded without trust."""

from __future__ import annotations

import importlib
import json
import re
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fairlogic.data.formats.archives import unpacked_size
from fairlogic.data.output import Writer
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, Span, error, first_line, listing, refusal
from fairlogic.language.text_files import read_bytes
from fairlogic.predictors.booster_files import MOST_MODEL_BYTES, read_lightgbm, read_xgboost
from fairlogic.predictors.libraries.boosters import XgboostPredictor
from fairlogic.predictors.libraries.scikit_learn.files import TREE_TYPES, has_sound_trees
from fairlogic.predictors.library import adapt, opening_model
from fairlogic.predictors.protocol import Predictor, base_classes

_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
# A plain list, in which scikit-learn 1.6 keeps the columns that a transformer leaves over.
_COLUMN_LIST = "sklearn.compose._column_transformer._RemainderColsList"
HUB = "huggingface:"


@dataclass(frozen=True)
class _File:
    path: Path
    reference: str
    trust: bool
    at: Span | None

    def need_trust(self, risk: str) -> None:
        if not self.trust:
            hint = "if you trust its source, pass --trust (in Python, trust=True)"
            raise InputError(refusal(Code.NEEDS_TRUST, risk, self.at, hint, model=self.reference))


def load_predictor(reference: str, folder: Path, trust: bool, at: Span | None = None) -> Predictor:
    """Load the model that `reference` names, relative to `folder`, as a predictor."""
    file = _File(folder / reference, reference, trust, at)
    with opening_model(reference, at):
        model = _loader(file, folder)(file)
        return model if isinstance(model, Predictor) else adapt(model, reference)


def _loader(file: _File, folder: Path) -> Callable[[_File], Any]:
    if file.reference.startswith(HUB) or (file.path / "config.json").is_file():
        return _transformers
    if _IMPORT_PATH.fullmatch(file.reference) and not file.path.exists():
        return lambda file: _imported(file, folder)
    if not file.path.is_file():
        read_bytes(file.path, file.at, most=0)
    if unpacked_size(file.path) > MOST_MODEL_BYTES:
        hint = "load it in Python, and pass the model itself"
        raise error(
            f"unpacked, {file.reference} passes the limit of {MOST_MODEL_BYTES >> 30} GB", file.at, hint
        )
    if (loader := _LOADERS.get(file.path.suffix.lower())) is None:
        hint = f"a model is a .fl, {', '.join(_LOADERS)} file, {HUB}name, or package.module:name"
        raise error(f"unknown kind of model file: {file.reference}", file.at, hint)
    return loader


def _imported(file: _File, folder: Path) -> Any:
    file.need_trust(f"importing {file.reference} runs its code")
    module, _, attribute = file.reference.partition(":")
    sys.path.insert(0, str(folder.absolute()))
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    finally:
        sys.path.remove(str(folder.absolute()))


def _skops(file: _File) -> Any:
    import skops.io

    content = read_bytes(file.path, file.at)
    unknown = skops.io.get_untrusted_types(data=content)
    if foreign := [name for name in unknown if name not in (*TREE_TYPES, _COLUMN_LIST)]:
        file.need_trust(f"{file.reference} holds types that can run code: {listing(foreign)}")
    model = skops.io.loads(content, trusted=unknown)
    if not file.trust and not has_sound_trees(model):
        raise error(
            f"{file.reference} is damaged: a node of one of its trees points outside the tree", file.at
        )
    return model


def _pickle(file: _File) -> Any:
    file.need_trust(f"loading the pickle {file.reference} can run any code")
    import joblib

    return joblib.load(file.path)


def _keras(file: _File) -> Any:
    import keras

    try:
        return keras.saving.load_model(file.path, compile=False, safe_mode=not file.trust)
    except ValueError as failure:
        if "safe_mode" in str(failure):
            file.need_trust(f"{file.reference} holds a function, which can run any code")
        raise


def _keras_h5(file: _File) -> Any:
    file.need_trust(f"loading {file.reference} can run any code, which a .keras file cannot")
    import h5py

    with TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(file.path, Path(folder) / "model.h5"))
        with h5py.File(copy, "r+") as saved:
            if "model_config" not in saved.attrs:
                raise _only_weights(file)
            saved.attrs["model_config"] = json.dumps(
                _with_input_layer(json.loads(saved.attrs["model_config"]))
            )
            version = np.asarray(saved.attrs.get("keras_version", ""), str).item()
        try:
            return _keras(replace(file, path=copy))
        except (TypeError, ValueError) as failure:
            if not version.startswith(("1.", "2.")):
                raise
            message = f"{file.reference} is from Keras {version}, and cannot be read: {first_line(failure)}"
            raise error(message, file.at, "load it with that Keras, and convert it to ONNX") from failure


def _with_input_layer(model: Any) -> Any:
    """Keras 2.3 kept a sequential model's input shape in its first layer, where Keras 3 misreads it."""
    layers = model["config"].get("layers") if isinstance(model["config"], dict) else model["config"]
    if model["class_name"] == "Sequential" and layers and layers[0]["class_name"] != "InputLayer":
        first = layers[0]["config"]
        if shape := first.pop("batch_input_shape", None):
            port = {"batch_input_shape": shape, "dtype": first.get("dtype"), "name": f"{first['name']}_input"}
            layers.insert(0, {"class_name": "InputLayer", "config": port})
    return model


def _only_weights(file: _File) -> InputError:
    hint = "save the whole model, or build it in Python and name it as package.module:name"
    return error(f"{file.reference} holds weights, but not the network that they belong to", file.at, hint)


def _torch(file: _File) -> Any:
    file.need_trust(f"loading the torch file {file.reference} can run any code")
    import torch

    loader: Any = torch
    with warnings.catch_warnings(action="ignore"):
        if file.path.suffix.lower() == ".pt2":
            return loader.export.load(file.path).module()
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                    return loader.jit.load(file.path, map_location="cpu")
        model = torch.load(file.path, map_location="cpu", weights_only=False)
    if isinstance(model, dict):
        raise _only_weights(file)
    return model


def _onnx(file: _File) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(str(file.path), providers=["CPUExecutionProvider"])


def _xgboost(file: _File) -> Any:
    booster = read_xgboost(file.path)
    # An estimator marks the file that it saves, and is what will serve it again.
    return XgboostPredictor(booster, file.reference, as_estimator=booster.attr("scikit_learn") is not None)


def _lightgbm(file: _File) -> Any:
    return read_lightgbm(file.path)


def _transformers(file: _File) -> Any:
    import transformers

    place = file.reference.removeprefix(HUB) if file.reference.startswith(HUB) else str(file.path)
    safety: dict[str, Any] = {} if file.trust else {"use_safetensors": True}
    # Loaded first, since a pipeline that is given a name looks for a TensorFlow model too.
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        place, trust_remote_code=file.trust, **safety
    )
    pipeline: Any = transformers.pipeline
    return pipeline("text-classification", network, tokenizer=place, trust_remote_code=file.trust)


_LOADERS: dict[str, Callable[[_File], Any]] = {
    ".skops": _skops,
    **dict.fromkeys([".pkl", ".pickle", ".joblib"], _pickle),
    ".keras": _keras,
    ".h5": _keras_h5,
    **dict.fromkeys([".pt", ".pth", ".pt2"], _torch),
    ".onnx": _onnx,
    **dict.fromkeys([".json", ".ubj"], _xgboost),
    **dict.fromkeys([".txt", ".lgb"], _lightgbm),
}


_Saver = Callable[[Any, Path], object]


def _save_skops(model: Any, path: Path) -> None:
    import skops.io

    skops.io.dump(model, path)


def _save_pickle(model: Any, path: Path) -> None:
    import pickle

    path.write_bytes(pickle.dumps(model))


def _save_torch(model: Any, path: Path) -> None:
    import torch

    model.save(path) if isinstance(model, torch.jit.ScriptModule) else torch.save(model, path)


def _save_booster(model: Any, path: Path) -> None:
    getattr(model, "booster_", model).save_model(path)


_PICKLES: dict[str, _Saver] = dict.fromkeys([".pkl", ".pickle", ".joblib"], _save_pickle)
_BY_PACKAGE: dict[str, dict[str, _Saver]] = {
    "keras": {".keras": lambda model, path: model.save(path)},
    "torch": dict.fromkeys([".pt", ".pth"], _save_torch),
    "xgboost": {".json": _save_booster, ".ubj": _save_booster, ".skops": _save_skops, **_PICKLES},
    "lightgbm": {".txt": _save_booster, ".lgb": _save_booster, ".skops": _save_skops, **_PICKLES},
}


def model_writer(model: Any, path: Path) -> Writer:
    """The writer that saves `model` in the format that the suffix of `path` names."""
    packages = {package for package, _ in base_classes(model)}
    savers = next(
        (by_suffix for package, by_suffix in _BY_PACKAGE.items() if package in packages),
        {".skops": _save_skops, **_PICKLES},
    )
    if (save := savers.get(path.suffix.lower())) is None:
        raise error(
            f"this model cannot be written as {path.name}", hint=f"end the name in {' or '.join(savers)}"
        )

    def write(draft: Path) -> None:
        # The libraries choose their format by the file's ending, which a draft lacks.
        with tempfile.TemporaryDirectory() as folder:
            save(model, Path(folder) / path.name)
            shutil.copyfile(Path(folder) / path.name, draft)

    return write
