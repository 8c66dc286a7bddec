"""Settles what a model's outputs are: from `gives`, else from the model, else from all its real answers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.statements import Gives
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.favourable import Favour
from fairlogic.predictors.outputs import OutputReading, are_probabilities
from fairlogic.predictors.protocol import Answers, Predictor

GIVES_HINT = 'say what it gives:   model "…" gives logits   (or probabilities, classes, values)'
# What `gives` may say of a model that says this of itself.
_AGREES: dict[Gives, tuple[Gives, ...]] = {
    "classes": ("classes",),
    "probabilities": ("probabilities", "values"),
    "logits": ("logits", "values"),
    "values": ("values", "probabilities", "logits", "classes"),
}
# A least-squares fit to 0 and 1 never goes this low, and the logits of a useful model do.
_CLEARLY_A_LOGIT = -0.5


def settle_outputs(caller: Caller, answers: Answers, declared: Gives | None, favour: Favour) -> OutputReading:
    """The reading of a model's outputs. `answers` are those for the real rows."""
    reading = _reading(caller, answers, declared, favour)
    if reading.width > 1 and reading.units == "one against the rest" and caller.predictor.classes is None:
        return replace(reading, is_decision_unsure=_could_decide_two_ways(reading, answers))
    has_two_classes = len(reading.classes) == 2 and (reading.favour is None or reading.classes == (0, 1))
    if reading.favourable is None and has_two_classes and reading.units != "labels":
        # A flip is a flip whichever class is the favourable one.
        return replace(reading, favourable=reading.classes[1:], is_side_unknown=True)
    return reading


def _could_decide_two_ways(reading: OutputReading, answers: Answers) -> bool:
    """A network's several sigmoid units may be classes, of which the highest wins, or labels."""
    if reading.favourable is None:
        return True
    outputs = reading.outputs(answers)
    is_cut_otherwise = outputs[sx.Output("decision")] != (outputs[sx.SCORE] >= 0.5)
    return len(reading.favourable) == 1 and is_cut_otherwise.any()


def _reading(caller: Caller, answers: Answers, declared: Gives | None, favour: Favour) -> OutputReading:
    predictor = caller.predictor
    prediction = answers.prediction
    gives = _agreed(caller, answers, declared) or _shown_by(prediction, predictor)
    width = prediction.shape[1] if prediction.ndim == 2 else 1
    if width > 1 and gives not in ("probabilities", "logits"):
        problem = f"returned shape {prediction.shape}, whose rows are not class probabilities"
        raise caller.failure(problem, "" if gives else GIVES_HINT)
    if gives in ("values", None):
        is_low_good = favour.declared is not None and favour.among([0, 1], is_complete=True) == (0,)
        return OutputReading(gives, favourable=(0,) if is_low_good and not predictor.gives_points else None)
    if gives == "classes":
        return _of_classes(caller, answers, favour)
    if width == 1 and predictor.is_function:
        is_reversed = favour.declared is not None and favour.among([0, 1], is_complete=True) == (0,)
        return OutputReading(gives, favourable=(0,) if is_reversed else (), may_overshoot=declared is None)
    # A column for each class does not say which is favourable, even from a function.
    favour = replace(favour, is_function=False)
    classes = tuple(predictor.classes or range(max(2, width)))
    if len(prediction) and len(classes) != max(2, width):
        raise caller.failure(f"has {len(classes)} classes, but returned shape {prediction.shape}")
    reading = OutputReading(
        gives, width, predictor.units or "exclusive", classes, favour.among(classes, True)
    )
    if gives == "probabilities" and width > 1 and not predictor.units and not _add_up_to_one(prediction):
        reading = replace(reading, units="one against the rest")
    if width > 1 and reading.units == "labels" and len(reading.favourable or ()) > 1:
        raise caller.failure("scores each label by itself, so only one can be favourable", "name that one")
    return reading


def _agreed(caller: Caller, answers: Answers, declared: Gives | None) -> Gives | None:
    stated = caller.predictor.gives
    if (
        stated is None
        and answers.probabilities is not None
        and _shown_by(answers.prediction, caller.predictor) == "classes"
    ):
        return "classes" if declared in (None, "probabilities") else declared
    if declared is None or stated is None:
        return declared or stated
    if (stated, declared) == ("classes", "probabilities") and _has_probabilities(caller.predictor, answers):
        return stated
    if declared not in _AGREES[stated]:
        raise caller.failure(f"says that it gives {stated}, not {declared}", "leave out `gives`")
    return declared


def _shown_by(prediction: NDArray[Any], predictor: Predictor) -> Gives | None:
    """What the answers can only be, for a model that does not say. None if they could be two things."""
    if prediction.dtype.kind != "f":
        return "classes"
    if predictor.ends_linear:
        is_margin = predictor.classes is not None and prediction.min(initial=0) < _CLEARLY_A_LOGIT
        return "logits" if prediction.ndim == 2 or is_margin else None
    if prediction.ndim == 2:
        if are_probabilities(prediction):
            return "probabilities" if _add_up_to_one(prediction) else None
        return "logits" if predictor.is_network else None
    if len(prediction) and np.isin(prediction, (0, 1)).all():
        return "classes"
    if are_probabilities(prediction):
        return "probabilities"
    return None if predictor.is_network else "values"


def _add_up_to_one(probabilities: NDArray[Any]) -> bool:
    return bool(np.allclose(probabilities.sum(axis=1), 1, atol=1e-3))


def _has_probabilities(predictor: Predictor, answers: Answers) -> bool:
    """Some classifiers put their raw margins where the probabilities would be."""
    if answers.probabilities is None:
        return not len(answers.prediction) and hasattr(predictor.model, "predict_proba")
    is_for_each_class = answers.probabilities.shape[1:] == (len(predictor.classes or ()),)
    return is_for_each_class and are_probabilities(answers.probabilities)


def _follow_classes(probabilities: NDArray[Any], prediction: NDArray[Any], classes: tuple[Any, ...]) -> bool:
    """Whether the columns are those of the sorted classes: each is highest where its class is predicted."""
    if probabilities.shape[1:] != (len(classes),) or not are_probabilities(probabilities):
        return False
    for column, class_ in zip(probabilities.T, classes, strict=True):
        is_predicted = prediction == class_
        if (
            is_predicted.any()
            and not is_predicted.all()
            and column[is_predicted].mean() <= column[~is_predicted].mean()
        ):
            return False
    return True


def _of_classes(caller: Caller, answers: Answers, favour: Favour) -> OutputReading:
    predictor = caller.predictor
    is_listed = predictor.classes is not None
    classes = tuple(predictor.classes or _classes_seen(answers.prediction))
    has_probabilities = _has_probabilities(predictor, answers)
    if not is_listed and answers.probabilities is not None:
        has_probabilities = _follow_classes(answers.probabilities, answers.prediction, classes)
        if not has_probabilities:
            problem = "has `predict_proba`, but does not say which of its columns is for which class"
            raise caller.failure(problem, "give it `classes_`")
    return OutputReading(
        "classes",
        classes=classes,
        favourable=favour.among(classes, is_complete=is_listed),
        has_probabilities=has_probabilities,
        favour=None if is_listed else favour,
    )


def _classes_seen(prediction: NDArray[Any]) -> list[Any]:
    seen: list[Any] = np.unique(prediction).tolist()
    if all(class_ in (0, 1) for class_ in seen):
        return [False, True] if prediction.dtype == bool else [0, 1]
    return seen


def reading_notes(caller: Caller, reading: OutputReading, declared: Gives | None) -> Iterator[Diagnostic]:
    """The note for a model's one number, if only its answers show what that is."""
    predictor = caller.predictor
    is_shown = declared is None and predictor.gives is None and reading.width == 1
    if is_shown and reading.classes and reading.gives in ("probabilities", "logits"):
        message = f"the answers of the model {predictor.name} show that it gives {reading.gives}"
        yield diagnose(Code.OUTPUT_KIND, message, caller.at, GIVES_HINT, gives=reading.gives)
