"""Trains LightGBM's models again, with those of their saved settings that are safe to use."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.predictors.libraries.boosters import AS_TRAINED
from fairlogic.predictors.libraries.lightgbm.predictor import feature_infos
from fairlogic.predictors.libraries.scikit_learn.settings import texts_in
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.retraining import Examples, not_kept
from fairlogic.runtime.arrays import Floats

# LightGBM's settings that shape a model. The rest are about files, machines and the first training's rows.
_KEPT = re.compile(
    r"""objective|boosting|data_sample_strategy|learning_rate|num_(leaves|class|grad_quant_bins)|deterministic
    |max_(depth|delta_step|drop|bin|bin_by_feature|cat_threshold|cat_to_onehot)|(\w+_)?seed
    |min_(data_in_leaf|data_in_bin|data_per_group|sum_hessian_in_leaf|gain_to_split)
    |(pos_|neg_)?bagging_fraction|bagging_freq|feature_(fraction|fraction_bynode|contri|pre_filter)
    |extra_trees|lambda_l[12]|linear_(tree|lambda)|drop_rate|(skip|uniform)_drop|xgboost_dart_mode
    |(top|other)_rate|cat_(l2|smooth)|monotone_(constraints|constraints_method|penalty)|path_smooth
    |cegb_(tradeoff|penalty_split|penalty_feature_lazy|penalty_feature_coupled)|interaction_constraints
    |use_(missing|quantized_grad)|quant_train_renew_leaf|stochastic_rounding|bin_construct_sample_cnt
    |enable_bundle|zero_as_missing|is_unbalance|scale_pos_weight|sigmoid|boost_from_average
    |tweedie_variance_power|poisson_max_delta_step|alpha|fair_c|reg_sqrt""",
    re.VERBOSE,
)
# These shape a model too, but by a file that it names.
_FILES = ("forcedsplits_filename", "forcedbins_filename", "parser_config_file")
# LightGBM joins its settings with spaces, so any other character could begin another setting.
_VALUE = re.compile(r"[\w.+-]*")


def train_lightgbm(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A booster with the same settings, which its file does keep."""
    import lightgbm

    booster = predictor.model
    settings = _safe_settings(saved_settings(booster), predictor.name)
    objective = booster.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
    if settings.get("objective") != objective:
        raise not_kept(f"the model {predictor.name}", "objective", "its file does not keep it", AS_TRAINED)
    rows = lightgbm.Dataset(
        examples.blinded,
        examples.classes,
        weight=examples.weights,
        categorical_feature=_categorical_positions(booster) or "auto",
    )
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return lightgbm.train({**settings, "verbosity": -1}, rows, rounds)


def saved_settings(booster: Any) -> dict[str, Any]:
    """Each setting under its main name. Before 4.7, LightGBM reads them from a file but not from a text."""
    import lightgbm

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.txt"
        booster.save_model(path, num_iteration=1)
        return dict(lightgbm.Booster(model_file=path).params)


def _safe_settings(saved: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Those of a LightGBM model's saved settings that may be used again."""
    for key in _FILES:
        if saved.get(key):
            raise not_kept(f"the model {name}", key, "it names a file")
    kept = {key: value for key, value in saved.items() if _KEPT.fullmatch(key)}
    for key, value in kept.items():
        if not all(_VALUE.fullmatch(str(text)) for text in texts_in(value)):
            raise not_kept(f"the model {name}", key, "its text is not known to be safe")
    return kept


def _categorical_positions(booster: Any) -> list[int]:
    return [position for position, info in enumerate(feature_infos(booster)) if info.get("values")]


def fitted_settings(estimator: Any) -> dict[str, Any]:
    """What a fitted estimator shows of its training, and its parameters do not."""
    settings: dict[str, Any] = {}
    if estimator.best_iteration_:
        settings["n_estimators"] = estimator.best_iteration_
    if not estimator.booster_.pandas_categorical and (
        positions := _categorical_positions(estimator.booster_)
    ):
        # They may have been named in the call of `fit`, which a wrapper makes for us.
        settings["categorical_column"] = positions
    return settings


def check_categories_kept(before: Any, after: Any) -> None:
    """Raise if a fitted estimator now takes for a number what it took for a category."""
    infos = feature_infos(after.booster_)
    positions = _categorical_positions(before.booster_)
    if any(info and not info["values"] for position, info in enumerate(infos) if position in positions):
        hint = "give each of those columns the pandas type `category`, and train the model again"
        raise not_kept(type(before).__name__, "categorical_feature", "it was an argument of `fit`", hint)


def lost_settings(predictor: Predictor, has_weights: bool) -> list[Diagnostic]:
    """The note for a booster that was trained with weights, unless the rows bring their own."""
    if has_weights or _weight_by_class(predictor.model) is None:
        return []
    message = (
        f"the model {predictor.name} was trained with weights, which a LightGBM file does not keep; "
        "the classes are weighted to the shares that its first trees show"
    )
    return [diagnose(Code.SETTINGS_NOT_SAVED, message, hint=AS_TRAINED, settings=["class_weight"])]


def class_weights(predictor: Predictor, classes: NDArray[Any]) -> Floats | None:
    """For a LightGBM booster that was trained with weights, those that give these rows the same shares."""
    totals = _weight_by_class(predictor.model)
    if totals is None:
        return None
    counts = np.bincount(classes.astype(np.int64), minlength=len(totals))
    return np.asarray(totals * len(classes) / np.maximum(counts, 1))


def _weight_by_class(booster: Any) -> Floats | None:
    """Each class's total weight in training, divided by the number of rows. None if no weights show.

    The first trees start from the weighted shares p, and a tree's Hessians add up to Σw · p(1 - p),
    times K / (K - 1) for K classes.
    """
    from scipy.special import expit, softmax

    settings = saved_settings(booster)
    is_plain = settings.get("boost_from_average") and settings.get("sigmoid") == 1
    has_own_weights = settings.get("is_unbalance") or settings.get("scale_pos_weight") != 1
    if settings.get("objective") not in ("binary", "multiclass") or not is_plain or has_own_weights:
        return None
    roots = [tree["tree_structure"] for tree in booster.dump_model(num_iteration=1)["tree_info"]]
    if not all("internal_value" in root for root in roots):
        return None
    starts = np.array([root["internal_value"] for root in roots])
    shares = expit([-starts[0], starts[0]]) if len(roots) == 1 else softmax(starts)
    sides = (roots[-1]["left_child"], roots[-1]["right_child"])
    hessian = sum(side.get("internal_weight", side.get("leaf_weight")) for side in sides)
    factor = len(roots) / (len(roots) - 1) if len(roots) > 1 else 1
    mean_weight = hessian / (factor * shares[-1] * (1 - shares[-1]) * roots[-1]["internal_count"])
    # `class_weight="balanced"` keeps the mean weight at 1.
    is_balanced = np.ptp(shares) < 1e-3
    return np.asarray(mean_weight * shares) if is_balanced or abs(mean_weight - 1) > 0.02 else None
