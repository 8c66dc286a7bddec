"""Which of a model's settings may be used to fit it again.

A file that needs no trust still chooses these. Fitting acts on some that predicting ignores:
`Pipeline(memory=folder)` unpickles the folder's files. So a setting holds text only if it is known here.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fairlogic.predictors.libraries.scikit_learn.structure import contents_of, estimators_inside
from fairlogic.predictors.retraining import not_kept

# scikit-learn's settings whose text names columns, values, steps or measures.
_FREE_TEXT = frozenset(
    re.split(
        r"\s+",
        """categorical_features categories class_weight constant drop dtype encoding estimators fill_value
        importance_getter interaction_cst inv_kw_args kernel_params kw_args metric metric_params
        missing_values monotonic_cst outlier_label pos_label pre_dispatch refit resource response_method
        scoring separator steps stop_words threshold token_pattern transform_input transformer_list
        transformer_weights transformers verbose_feature_names_out vocabulary""",
    )
)
# A vectoriser with these opens each cell as a file.
_OPENS_FILES = {"filename", "file"}
_GRIDS = ("param_grid", "param_distributions")


def safe_copy(model: Any) -> Any:
    """A deep copy of an estimator, with no cache at any depth. Raises for a setting that is not known."""
    model = copy.deepcopy(model)
    estimators = estimators_inside(model)
    kinds = {type(part) for part in estimators}
    for part in estimators:
        if "memory" in vars(part):
            part.memory = None
        if _is_scikit(type(part)):
            _check_settings(part, kinds)
    return model


def _is_scikit(kind: type) -> bool:
    """Any other package's class was loaded with trust, or made by the caller."""
    return kind.__module__.startswith("sklearn.")


def _check_settings(estimator: Any, kinds: Iterable[type]) -> None:
    kind = type(estimator)
    for name in vars(estimator):
        if callable(getattr(kind, name, None)):
            raise not_kept(kind.__name__, name, "it replaces a method")
    for name in kind._get_param_names():
        value = vars(estimator).get(name)
        if name not in _GRIDS:
            _check_text(kind.__name__, name, value, [kind])
            continue
        # A search gives each of these values to some step.
        grids = [value] if isinstance(value, Mapping) else list(value or ())
        grids = [{key: grid[key] for key in grid if key.rpartition("__")[2] != "memory"} for grid in grids]
        setattr(estimator, name, grids[0] if isinstance(value, Mapping) else grids)
        for grid in grids if all(map(_is_scikit, kinds)) else ():
            for key, candidates in grid.items():
                _check_text(kind.__name__, key.rpartition("__")[2], candidates, kinds)


def _check_text(owner: str, name: str, value: Any, kinds: Iterable[type]) -> None:
    """Raise unless each text in a setting is one of the choices that these classes list for it."""
    if name in _FREE_TEXT:
        return
    texts = set(texts_in(value)) - {"passthrough", "drop"}
    if name == "input" and texts & _OPENS_FILES:
        raise not_kept(owner, name, "it opens files")
    constraints = [getattr(kind, "_parameter_constraints", {}).get(name, ()) for kind in kinds]
    choices = (getattr(each, "constraint", each) for listed in constraints for each in listed)
    texts.difference_update(*(getattr(choice, "options", ()) for choice in choices))
    if texts:
        raise not_kept(owner, name, "its text is not known to be safe")


def texts_in(value: Any) -> Iterator[str | bytes]:
    """Those in a value or in its lists. An estimator in it is checked by itself."""
    if isinstance(value, str | bytes):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind in "SU":
        yield from value.ravel().tolist()
    elif isinstance(value, np.ndarray | list | tuple | set | dict):
        for part in contents_of(value):
            yield from texts_in(part)
