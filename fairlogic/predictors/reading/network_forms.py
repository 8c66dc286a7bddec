"""A dense network as its form, over the model's own columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.features import FeatureValues
from fairlogic.forms.networks import Network
from fairlogic.predictors.reading.parts import Layers
from fairlogic.predictors.reading.probing import FeatureProbe

# A sigmoid or a softmax in 32 bits may give either class for a logit this near 0.
TIE_SLACK = 1e-5
# A logarithm or a power may fall in its last digits, by about this many roundings of itself and of 1.
_WOBBLE = 8.0


def as_network(model: Layers, features_read: Sequence[int], probe: FeatureProbe, room: float) -> Network:
    """The network over the model's inputs, with no slack. No feature may be as large as `room`."""
    # A weight of 0 does not stop a NaN, so every feature is checked.
    features = [probe.values_of(index) for index in range(len(probe.preparation.features))]
    axes = [probe.axis_of(index) for index in range(len(features))]
    first, *later = model.layers
    if len(features) != len(first.sizes):
        raise Unreadable(f"a network that takes {len(first.sizes)} features, and is given {len(features)}")
    for feature, axis in zip(features, axes, strict=True):
        _check_finite(feature, axis, room)
    is_curved = np.array(list(map(_is_curved, features, axes)))
    # A pipeline may have fewer bits than the network after it.
    roundoff = 2.0**-23 if model.is_single_precision or probe.preparation.has_single_precision else 2.0**-52
    first = replace(
        first,
        positive=first.positive[features_read],
        negative=first.negative[features_read],
        bias_sizes=first.bias_sizes + _WOBBLE * first.sizes[is_curved].sum(axis=0),
        rounding=first.rounding + _WOBBLE * roundoff * bool(is_curved.any()),
    )
    return Network(
        axes=tuple(probe.inputs.axes),
        features=tuple(features[index] for index in features_read),
        sources=tuple(probe.inputs.position[axes[index].name] for index in features_read),
        layers=(first, *later),
    )


def _is_curved(feature: FeatureValues, axis: Axis) -> bool:
    return axis.values is None and feature.curve is not None and bool(feature.curve.maps)


def _check_finite(feature: FeatureValues, axis: Axis, room: float) -> None:
    """Runtimes differ in what a rectifier makes of NaN, so no reading would be true of them all."""
    may_be_blank = axis.values is None and axis.may_be_missing
    levels = np.append(feature.levels, [feature.if_missing] * may_be_blank)
    if np.isnan(levels).any():
        raise Unreadable(f"a network that may get NaN for `{axis.name}`")
    if (np.abs(levels) >= room).any():
        raise Unreadable(f"a network whose units may overflow on `{axis.name}`")
