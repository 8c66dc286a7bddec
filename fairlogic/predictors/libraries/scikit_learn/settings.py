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

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, refusal
from fairlogic.predictors.libraries.scikit_learn.files import objects_inside, parts_of
from fairlogic.predictors.protocol import base_classes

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

# LightGBM's settings that shape a model. The rest are about files, machines and the first training's rows.
_LIGHTGBM_KEPT = re.compile(
    r"""objective|boosting|data_sample_strategy|learning_rate|num_(leaves|class|grad_quant_bins)|deterministic
    |max_(depth|delta_step|drop|bin|bin_by_feature|cat_threshold|cat_to_onehot)|(\w+_)?seed
    |min_(data_in_leaf|data_in_bin|data_per_group|sum_hessian_in_leaf|gain_to_split)
    |(pos_|neg_)?bagging_fraction|bagging_freq|feature_(fraction|fraction_bynode|contri|pre_filter)
    |extra_trees|lambda_l[12]|linear_(tree|lambda)|drop_rate|(skip|uniform)_drop|xgboost_dart_mode
    |(top|other)_rate|cat_(l2|smooth)|monotone_(constraints|constraints_method|penalty)|path_smooth
    |cegb_(tradeoff|penalty_split|penalty_feature_lazy|penalty_feature_coupled)|interaction_constraints
    |use_(missing|quantized_grad)|quant_train_renew_leaf|stochastic_rounding|bin_construct_sample_cnt
    |enable_bundle|zero_as_missing|is_unbalance|scale_pos_weight|sigmoid|boost_from_average""",
    re.VERBOSE,
)
# These shape a model too, but by a file that it names.
_LIGHTGBM_FILES = ("forcedsplits_filename", "forcedbins_filename", "parser_config_file")
# LightGBM joins its settings with spaces, so any other character could begin another setting.
_LIGHTGBM_VALUE = re.compile(r"[\w.+-]*")


def not_kept(owner: str, setting: str, why: str, hint: str = "") -> InputError:
    """The error for a setting with which a model cannot be trained again."""
    message = f"{owner} cannot be trained again with its setting `{setting}`: {why}"
    hint = hint or f"train the model without `{setting}`, and repair that one"
    return InputError(refusal(Code.SETTING_NOT_KEPT, message, hint=hint, model=owner, setting=setting))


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


def estimators_inside(model: Any) -> list[Any]:
    """The model and each estimator that it holds, fitted or not."""
    return [part for part in objects_inside(model) if ("sklearn", "BaseEstimator") in base_classes(part)]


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
    texts = set(_texts_in(value)) - {"passthrough", "drop"}
    if name == "input" and texts & _OPENS_FILES:
        raise not_kept(owner, name, "it opens files")
    constraints = [getattr(kind, "_parameter_constraints", {}).get(name, ()) for kind in kinds]
    choices = (getattr(each, "constraint", each) for listed in constraints for each in listed)
    texts.difference_update(*(getattr(choice, "options", ()) for choice in choices))
    if texts:
        raise not_kept(owner, name, "its text is not known to be safe")


def _texts_in(value: Any) -> Iterator[str | bytes]:
    """Those in a value or in its lists. An estimator in it is checked by itself."""
    if isinstance(value, str | bytes):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind in "SU":
        yield from value.ravel().tolist()
    elif isinstance(value, np.ndarray | list | tuple | set | dict):
        for part in parts_of(value):
            yield from _texts_in(part)


def lightgbm_settings(saved: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Those of a LightGBM model's saved settings that may be used again."""
    for key in _LIGHTGBM_FILES:
        if saved.get(key):
            raise not_kept(f"the model {name}", key, "it names a file")
    kept = {key: value for key, value in saved.items() if _LIGHTGBM_KEPT.fullmatch(key)}
    for key, value in kept.items():
        if not all(_LIGHTGBM_VALUE.fullmatch(str(text)) for text in _texts_in(value)):
            raise not_kept(f"the model {name}", key, "its text is not known to be safe")
    return kept
