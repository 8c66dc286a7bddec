"""Reads a trained model as a neutral ensemble, a linear form or a network, over its own columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.linear import LinearForm, Term, WeightedFeature
from fairlogic.forms.networks import Network
from fairlogic.language import syntax as sx
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.reading.averages import averaged
from fairlogic.predictors.reading.links import response_as_taken
from fairlogic.predictors.reading.network_forms import TIE_SLACK, as_network
from fairlogic.predictors.reading.parts import Coefficients, Layers, Member, Trees, parts_of
from fairlogic.predictors.reading.preparation import Preparation
from fairlogic.predictors.reading.probing import AnsweredInputs, FeatureProbe
from fairlogic.predictors.reading.responses import Response, ResponseCut
from fairlogic.predictors.reading.splits import Nodes, as_ensemble
from fairlogic.predictors.under_test import ModelUnderTest

# Given the categories that the model knows for some columns, the axes; those columns must get listed values.
AxesFor = Callable[[Mapping[str, Sequence[Any]]], Sequence[Axis]]
Neutral = Ensemble | LinearForm | Network

# The limits that a model's numbers may be given, and what a sum may then come to in 32 and 64 bits.
_LIMITS = np.array([float(10**power) for power in range(31)])
_SINGLE_ROOM = 1e37
_DOUBLE_ROOM = 1e200


class SeveralSpellings(Unreadable):
    """The model gets one value of this column in several spellings, and a made-up input has only one."""

    def __init__(self, column: str) -> None:
        super().__init__(column)
        self.column = column


@dataclass(frozen=True, eq=False)
class ReadForm:
    """A regressor, or a model that decides at a sum of 0. It has an answer only where `answered` all hold."""

    neutral: Neutral
    response: Response
    answered: Sequence[sx.Expr] = ()
    # By column, the size of number past which the reading is not vouched for.
    limits: Mapping[str, float] = field(default_factory=dict)


def read_trained(
    model: ModelUnderTest, table: Table, axes_for: AxesFor, cut: ResponseCut | None, with_unseen: bool
) -> ReadForm:
    """Read a model that takes made-up rows. It decides at `cut` or, without one, as its `predict` does.

    `table` has the real rows. `with_unseen` adds the trained categories that no split names.
    Raises `Unreadable`.
    """
    parts = parts_of(model.predictor)
    if model.predictor.takes == "texts":
        raise Unreadable("a model that reads raw text")
    if model.fixed:
        raise Unreadable("a model of which some inputs are held fixed")
    response = response_as_taken(parts, model)
    caller = model.caller
    readers = [_MemberReader(member, caller, table.sliced(0, 10)) for member in parts.members]
    known: dict[str, list[Any]] = {}
    for name, values in (pair for reader in readers for pair in reader.known_categories(with_unseen)):
        known.setdefault(name, []).extend(values)
    axes = axes_for({name: caller.view.column(name).as_tidy(values) for name, values in known.items()})
    inputs = AnsweredInputs(
        axes, [feature for reader in readers for feature in reader.preparation.features], caller
    )
    neutrals = [reader.read(inputs) for reader in readers]
    neutral = neutrals[0]
    if parts.is_average:
        neutral = averaged(parts.members, [own for own in neutrals if isinstance(own, Ensemble)], inputs.axes)
    if isinstance(neutral, Network) and not response.is_regression:
        neutral = replace(neutral, slack=TIE_SLACK)
    if cut := cut or parts.cut:
        response, slack = response.deciding_at(cut)
        neutral = neutral.shifted(response.shift, slack)
    return ReadForm(neutral, response, list(inputs.answered()), readers[0].limits(neutral))


class _MemberReader:
    """Reads one member in two steps, since the axes depend on the categories that every member knows."""

    def __init__(self, member: Member, caller: Caller, sample: Table) -> None:
        self._core = core = member.core
        self._nodes = None
        if isinstance(core, Trees):
            self.preparation = Preparation(caller, member.steps, core.coded, sample)
            self._nodes = Nodes(core, self.preparation.is_sparse)
            self._features_read = self._nodes.features_read
        else:
            self.preparation = Preparation(caller, member.steps, None, sample)
            self._features_read = np.flatnonzero(core.sizes).tolist()
        for index in self._features_read:
            if (column := caller.view.column(self.preparation.features[index].column)).is_ambiguous:
                raise SeveralSpellings(column.name)

    def known_categories(self, with_unseen: bool) -> Iterator[tuple[str, Sequence[Any]]]:
        """The columns that are encoded or split as categories, each with values that the model knows."""
        coded = self.preparation.coded
        if self._nodes:
            assert isinstance(self._core, Trees)
            yield from self._nodes.known_categories(
                self.preparation, self._core.trained_codes if with_unseen else {}
            )
        for index, feature in enumerate(self.preparation.features):
            if feature.categories is not None or index in coded:
                yield feature.column, (coded.get(index) if feature.is_raw else feature.categories) or ()

    def limits(self, neutral: Neutral) -> dict[str, float]:
        """For each range that needs one, a size of number up to which no part of a sum overflows."""
        axes = {axis.name: axis for axis in neutral.axes if axis.values is None}
        limits: dict[str, float] = {}
        for index, room in self._rooms().items():
            feature = self.preparation.features[index]
            if feature.column not in axes or not feature.follows_maps:
                continue
            axis = axes[feature.column]
            lowest = max(axis.low, np.nextafter(max(feature.undefined_tops, default=-np.inf), np.inf))
            sizes = np.maximum(
                *(np.abs(feature.of(ends.clip(lowest, axis.high))) for ends in (-_LIMITS, _LIMITS))
            )
            limit = float(_LIMITS[sizes < room].max(initial=0))
            if not limit:
                kind = "a network whose units" if isinstance(neutral, Network) else "a linear model whose sum"
                raise Unreadable(f"{kind} may overflow on `{axis.name}`")
            if max(-axis.low, axis.high) > limit:
                limits[axis.name] = min(limit, limits.get(axis.name, limit))
        return limits

    def _rooms(self) -> dict[int, float]:
        """By feature, the size below which it makes no sum overflow."""
        if isinstance(core := self._core, Trees):
            return {}
        is_single = core.is_single_precision or self.preparation.has_single_precision
        room = _SINGLE_ROOM if is_single else _DOUBLE_ROOM
        if isinstance(core, Layers):
            return dict.fromkeys(range(len(self.preparation.features)), room / core.peak)
        return {index: room / core.additions / max(1.0, core.sizes[index]) for index in self._features_read}

    def read(self, inputs: AnsweredInputs) -> Neutral:
        # To some boosters, a zero that an imputer stored is a number, and one that was left out is missing.
        absent = np.nan if self._nodes and self._nodes.compares_before_cast else 0.0
        probe = FeatureProbe(self.preparation, inputs, absent)
        if isinstance(self._core, Coefficients):
            return _linear_form(self._core, self._features_read, probe)
        if isinstance(self._core, Layers):
            return as_network(self._core, self._features_read, probe, min(self._rooms().values()))
        assert self._nodes is not None
        return as_ensemble(self._nodes, self._core, probe)


def _linear_form(model: Coefficients, features_read: Sequence[int], probe: FeatureProbe) -> LinearForm:
    """In any order, n products add up to within about n roundings of the sum of their sizes."""
    is_single = model.is_single_precision or probe.preparation.has_single_precision
    rounding = 0.0 if model.is_exact else (model.additions + 8) * (2.0**-23 if is_single else 2.0**-52)
    products: dict[str, list[WeightedFeature]] = {axis.name: [] for axis in probe.inputs.axes}
    for index in features_read:
        product = WeightedFeature(
            weight=float(model.weights[index]),
            rounding=rounding * float(model.sizes[index]),
            feature=probe.values_of(index),
            is_single=bool(model.sizes[index] == abs(model.weights[index])),
        )
        products[probe.axis_of(index).name].append(product)
    terms = tuple(Term(axis, products[axis.name]) for axis in probe.inputs.axes)
    return LinearForm(terms, model.offset, slack=rounding * (abs(model.offset) + 1))
