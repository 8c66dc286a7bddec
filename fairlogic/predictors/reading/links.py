"""Squares what a model makes of its sum with what its outputs are taken to be."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.forms.base import Unreadable
from fairlogic.language.statements import Gives
from fairlogic.predictors.reading.parts import Layers, Parts
from fairlogic.predictors.reading.responses import Response
from fairlogic.predictors.under_test import ModelUnderTest


def response_as_taken(parts: Parts, model: ModelUnderTest) -> Response:
    """The response from which the policy's `prediction`, `score` and `decision` follow.

    Raises `Unreadable`.
    """
    reading = model.reading
    response = parts.response
    if response.link == "identity" and reading.gives == "logits" and reading.width == 1:
        return replace(response, link="logistic")
    gives = _gives(parts, model.predictor.gives)
    if (reading.gives or "values") != gives:
        raise Unreadable(f"a model that gives {gives}, which are taken as {reading.gives or 'values'}")
    if reading.width > 1 and (reading.units != "exclusive" or response.is_regression):
        raise Unreadable("a model with several outputs that are scored each by itself")
    return response


def _gives(parts: Parts, stated: Gives | None) -> Gives:
    """What the model's own answers are."""
    if parts.response.is_regression:
        return "values"
    if isinstance(core := parts.members[0].core, Layers):
        return core.gives
    # A booster with a logistic objective may call itself a regressor.
    return "probabilities" if stated in ("values", None) else stated
