"""Writes a model in the kind of file that its name asks for."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairlogic.data.output import Writer
from fairlogic.language.diagnostics import error
from fairlogic.predictors.protocol import base_classes

_Saver = Callable[[Any, Path], object]


def _skops(model: Any, path: Path) -> None:
    import skops.io

    skops.io.dump(model, path)


def _pickle(model: Any, path: Path) -> None:
    import pickle

    path.write_bytes(pickle.dumps(model))


def _torch(model: Any, path: Path) -> None:
    import torch

    model.save(path) if isinstance(model, torch.jit.ScriptModule) else torch.save(model, path)


def _booster(model: Any, path: Path) -> None:
    getattr(model, "booster_", model).save_model(path)


_PICKLES: dict[str, _Saver] = dict.fromkeys([".pkl", ".pickle", ".joblib"], _pickle)
_BY_PACKAGE: dict[str, dict[str, _Saver]] = {
    "keras": {".keras": lambda model, path: model.save(path)},
    "torch": dict.fromkeys([".pt", ".pth"], _torch),
    "xgboost": {".json": _booster, ".ubj": _booster, ".skops": _skops, **_PICKLES},
    "lightgbm": {".txt": _booster, ".lgb": _booster, ".skops": _skops, **_PICKLES},
}


def model_writer(model: Any, path: Path) -> Writer:
    """The writer that saves `model` in the format that the suffix of `path` names."""
    packages = {package for package, _ in base_classes(model)}
    savers = next(
        (by_suffix for package, by_suffix in _BY_PACKAGE.items() if package in packages),
        {".skops": _skops, **_PICKLES},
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
