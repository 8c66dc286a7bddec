"""Trains a CatBoost model again with its own settings, and without writing a file."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fairlogic.predictors.libraries.scikit_learn.settings import texts_in
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.retraining import Examples, not_kept

# These are about files, logs and the machine; or need rows to watch; or are set anew.
_DROPPED = (
    *("allow_writing_files", "train_dir", "save_snapshot", "snapshot_file", "output_borders", "name"),
    *("verbose", "verbose_eval", "silent", "logging_level", "metric_period", "task_type", "devices"),
    *("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model", "best_model_min_trees"),
    *("iterations", "n_estimators", "num_boost_round", "num_trees", "learning_rate", "eta", "metadata"),
    *("eval_fraction", "eval_metric", "custom_metric", "custom_loss", "cat_features", "used_ram_limit"),
)
# A file that needs no trust chooses the settings, and any other text might name a file or a host.
_FREE_TEXT = (
    *("loss_function", "objective", "class_names", "class_weights", "auto_class_weights", "nan_mode"),
    *("boosting_type", "bootstrap_type", "grow_policy", "score_function", "feature_border_type"),
    *("leaf_estimation_method", "leaf_estimation_backtracking", "sampling_frequency", "sampling_unit"),
    *("simple_ctr", "combinations_ctr", "per_feature_ctr", "counter_calc_method", "model_shrink_mode"),
    *("monotone_constraints", "ignored_features", "feature_weights", "per_float_feature_quantization"),
    *("first_feature_use_penalties", "per_object_feature_penalties", "random_score_type", "text_features"),
)


def train_catboost(predictor: Predictor, reading: OutputReading, examples: Examples) -> Any:
    """A model of the same class, with as many trees and the same rate of learning."""
    import catboost

    model = predictor.model
    settings = {key: value for key, value in model.get_params().items() if key not in _DROPPED}
    for key, value in settings.items():
        if key not in _FREE_TEXT and any(texts_in(value)):
            raise not_kept(type(model).__name__, key, "its text is not known to be safe")
    settings |= {"iterations": model.tree_count_, "learning_rate": model.learning_rate_ or None}
    settings |= {"allow_writing_files": False, "verbose": 0}
    if settings.keys().isdisjoint(["random_seed", "random_state"]):
        settings["random_seed"] = examples.seed
    categories = model.get_cat_feature_indices()
    examples = replace(examples, given=examples.blinded)
    if examples.is_soft and categories:
        # Its statistics of a category take no notice of weights.
        examples = examples.drawn()
    settings = {key: value for key, value in settings.items() if value is not None}
    new = catboost.CatBoost(settings) if type(model) is catboost.CatBoost else type(model)(**settings)
    new.fit(examples.given, examples.classes, cat_features=categories, sample_weight=examples.weights)
    if predictor.gives == "classes" and len(reading.classes) == 2:
        new.set_probability_threshold(model.get_probability_threshold())
    return new
