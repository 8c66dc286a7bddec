"""Loads a model from a file or a module. Nothing that could run code is loaded without trust."""

from __future__ import annotations

import importlib
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from fairlogic.language.diagnostics import InputError, Span, error, listing
from fairlogic.language.text_files import read_bytes
from fairlogic.predictors.adapters import adapt
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.tree_safety import TREE_TYPES, has_sound_trees

_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_PICKLES = (".pkl", ".pickle", ".joblib")


def load_predictor(reference: str, folder: Path, trust: bool, at: Span | None = None) -> Predictor:
    path = folder / reference
    try:
        if _IMPORT_PATH.fullmatch(reference) and not path.exists():
            _need_trust(trust, f"importing {reference} runs its code", at)
            return adapt(_imported(reference, folder), reference)
        content = read_bytes(path, at)
        if path.suffix == ".skops":
            return adapt(_from_skops(content, reference, trust, at), reference)
        if path.suffix in _PICKLES:
            _need_trust(trust, f"loading the pickle {reference} can run any code", at)
            import joblib

            return adapt(joblib.load(path), reference)
    except InputError:
        raise
    except Exception as failure:
        raise error(
            f"cannot load the model {reference}: {type(failure).__name__}: {failure}", at
        ) from failure
    hint = f"a model is a .skops, .fl or {', '.join(_PICKLES)} file, or package.module:name"
    raise error(f"unknown kind of model file: {reference}", at, hint)


def _need_trust(trust: bool, risk: str, at: Span | None) -> None:
    if not trust:
        raise error(risk, at, "if you trust its source, pass --trust (in Python, trust=True)")


def _imported(reference: str, folder: Path) -> Any:
    module, _, attribute = reference.partition(":")
    sys.path.insert(0, str(folder.absolute()))
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    finally:
        sys.path.remove(str(folder.absolute()))


def _from_skops(content: bytes, reference: str, trust: bool, at: Span | None) -> Any:
    import skops.io

    unknown = skops.io.get_untrusted_types(data=content)
    if foreign := [name for name in unknown if name not in TREE_TYPES]:
        _need_trust(trust, f"{reference} holds types that can run code: {listing(foreign)}", at)
    model = skops.io.loads(content, trusted=unknown)
    if not trust and not has_sound_trees(model):
        raise error(f"{reference} is damaged: a node of one of its trees points outside the tree", at)
    return model
