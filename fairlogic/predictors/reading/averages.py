"""Joins ensembles into one whose sum, from -1 to 1, is their mean probability, scaled and centred."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairlogic.forms.base import Axis
from fairlogic.forms.ensembles import Ensemble
from fairlogic.predictors.reading.parts import Member, Trees
from fairlogic.predictors.reading.responses import CHANCE_ROUNDING

_BY_NODE = ("axis", "cut", "missing_left", "zero_is_missing", "zero_left", "value", "slack", "likeness")


def averaged(members: Sequence[Member], ensembles: Sequence[Ensemble], axes: Sequence[Axis]) -> Ensemble:
    """For a forest, 2p - 1 is its sum over the number of trees. For a logit s, it is tanh(s / 2)."""
    plain = []
    saturated = []
    limits = []
    for member, ensemble in zip(members, ensembles, strict=True):
        assert isinstance(member.core, Trees)
        if member.to_logit:
            factor, offset = member.to_logit
            ensemble = _scaled(ensemble, factor).shifted(offset, CHANCE_ROUNDING * (1 + abs(offset)))
        elif member.core.link == "mean":
            plain.append(_scaled(ensemble, member.share / len(ensemble.roots)))
            continue
        saturated.append(_scaled(ensemble, member.share / 2))
        limits.append(member.share)
    joined = _joined([_constant(axes), *plain, *saturated])
    first_trees = np.cumsum(
        [1 + sum(len(own.roots) for own in plain), *(len(own.roots) for own in saturated)]
    )
    joined = replace(joined, saturated_from=first_trees[:-1], limits=np.array(limits, np.float64))
    return joined.shifted(0.0, CHANCE_ROUNDING)


def _scaled(ensemble: Ensemble, factor: float) -> Ensemble:
    return replace(
        ensemble, value=factor * ensemble.value, slack=factor * ensemble.slack, error=factor * ensemble.error
    )


def _constant(axes: Sequence[Axis]) -> Ensemble:
    """One leaf, to which a constant can be added outside every model."""
    none = np.array([-1])
    never = np.array([False])
    return Ensemble(
        axes=tuple(axes),
        roots=np.array([0]),
        axis=none,
        left=none,
        right=none,
        cut=np.zeros(1),
        missing_left=never,
        zero_is_missing=never,
        zero_left=never,
        members={},
        value=np.zeros(1),
        slack=np.zeros(1),
        likeness=np.array([0]),
        error=0.0,
    )


def _joined(ensembles: Sequence[Ensemble]) -> Ensemble:
    """The trees of all, over the axes of the first."""
    starts = np.cumsum([0, *(len(own.axis) for own in ensembles)])[:-1].tolist()
    placed = list(zip(ensembles, starts, strict=True))
    return Ensemble(
        axes=ensembles[0].axes,
        roots=np.concatenate([own.roots + start for own, start in placed]),
        left=np.concatenate([own.left + start for own, start in placed]),
        right=np.concatenate([own.right + start for own, start in placed]),
        members={node + start: flags for own, start in placed for node, flags in own.members.items()},
        error=sum(own.error for own in ensembles),
        **{name: np.concatenate([getattr(own, name) for own in ensembles]) for name in _BY_NODE},
    )
