"""An obligation on a network: which boxes of pairs it closes, and which pairs come nearest to breaking it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation
from fairlogic.forms.conditions import is_plain_test, meeting
from fairlogic.forms.networks import Network
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import negation_normal_form
from fairlogic.provers.networks.boxes import Column, Inputs
from fairlogic.provers.networks.frontier import Judged, best_splits
from fairlogic.provers.networks.relaxation import Bounds, Relaxer
from fairlogic.runtime.arrays import Flags, Floats, Indices

_DIFFERENCE = 2
_PREMISE = 3
# How much a column's own part in a bound counts towards splitting it, beside the looseness that it causes.
_LINEAR_SHARE = 0.1
# Only a gap this small can be lost to rounding, which following the paths rules out.
_NEAR_ZERO = 1e-2


class Pairs:
    """Boxes have a column for each axis, and then one for input 1 on each changed axis.

    A box's urgency is the most that its difference can be, or minus infinity if something else closes it.
    """

    def __init__(self, network: Network, obligation: Obligation) -> None:
        self._network = network
        self.obligation = obligation
        count = len(network.axes)
        self._changed = [place for place, axis in enumerate(network.axes) if axis.name in obligation.changed]
        keys = [(position, 0) for position in range(count)] + [(position, 1) for position in self._changed]
        columns = [
            Column.of(
                network,
                position,
                side,
                self._formulas_on(position, side),
                keeps_order=position in self._changed,
            )
            for position, side in keys
        ]
        self.is_empty = None in columns
        self.columns = [column for column in columns if column]
        # For each input, its column on each axis.
        self.views = [
            [keys.index((position, side * (position in self._changed))) for position in range(count)]
            for side in (0, 1)
        ]
        self._changed_places = [
            place for position in self._changed for place in network.features_of(position)
        ]
        self._tests: dict[tuple[sx.Expr, int], Flags] = {}

    def _formulas_on(self, position: int, side: int) -> list[sx.Expr]:
        return [own for own, on in self.obligation.formulas if on == side or position not in self._changed]

    def inputs(self, lows: Floats, highs: Floats, side: int) -> Inputs:
        """What some boxes hold of one input."""
        view = self.views[side]
        return Inputs.of([self.columns[index] for index in view], lows[view], highs[view])

    def frames(self, points: Floats) -> list[pl.DataFrame]:
        """Each input of some points, as rows that the model can be given."""
        return [
            pl.DataFrame([self.columns[index].values(points[index]) for index in view]) for view in self.views
        ]

    def judged(self, lows: Floats, highs: Floats) -> Judged:
        """Bound the pairs in some boxes."""
        obligation = self.obligation
        inputs = [self.inputs(lows, highs, side) for side in range(1 + bool(self._changed))]
        has_gap = obligation.gap > -math.inf
        # For each input, whether a bound below its sum can close a box, and whether one above can.
        stakes = np.isfinite(np.array(obligation.windows)[:, ::-1]) * 1.0
        stakes[[0, 1], [1, 0]] += has_gap
        stakes = stakes if self._changed else stakes.max(axis=0, keepdims=True)
        with np.errstate(all="ignore"):
            changes = self._steps(inputs[0], inputs[-1], lows) if has_gap else None
            bounds = self._relaxer.bounds(inputs, stakes, changes)
            steps = np.full(lows.shape[1], _DIFFERENCE)
            for side, (above, up_to) in enumerate(obligation.windows):
                steps[(bounds.upper[-side] <= above) | (bounds.lower[-side] > up_to)] = side
            blames = bounds.blame + _LINEAR_SHARE * (np.abs(bounds.slopes) * stakes[..., None, None]).sum(
                axis=1
            )
            urgency = np.full(lows.shape[1], np.inf)
            if has_gap:
                urgency = np.fmin(bounds.difference[-1], self._by_sums(bounds, *inputs))
                blames[:, self._changed_places] += _LINEAR_SHARE * np.abs(bounds.difference[:-1])
            scores = self._scores(blames, inputs, lows, highs)
        columns, cuts = best_splits(self.columns, lows, highs, scores)
        steps[self.is_ruled_out(lows, highs, (columns, cuts))] = _PREMISE
        # A bound that has overflowed closes nothing.
        urgency = np.where(steps == _DIFFERENCE, np.where(np.isnan(urgency), np.inf, urgency), -np.inf)
        return Judged(urgency, steps, columns, cuts, bounds.work)

    @cached_property
    def _relaxer(self) -> Relaxer:
        columns = [[self.columns[index] for index in view] for view in self.views]
        return Relaxer(
            self._network, columns, self._changed_places, follows_paths=0 <= self.obligation.gap < _NEAR_ZERO
        )

    def _steps(self, first: Inputs, second: Inputs, lows: Floats) -> Floats:
        """By changed feature: the least and the most by which input 0's exceeds input 1's."""
        places = self._changed_places
        least = first.least[places] - second.most[places]
        most = first.most[places] - second.least[places]
        if (lower := self.obligation.lower) is not None:
            both = [view[self._changed[0]] for view in self.views]
            column = self.columns[both[0]]
            if column.is_listed:
                by_value = np.array(
                    [
                        own.levels[: column.dimension.size - column.dimension.has_missing]
                        for own in column.features
                    ]
                )
                rises = (np.diff(by_value.reshape(len(places), -1), axis=1) >= 0).all(axis=1, keepdims=True)
            else:
                rises = np.array([own.rises_from(lows[both].min(axis=0)) for own in column.features]).reshape(
                    least.shape
                )
            least = np.where(rises & (lower == 1), least.clip(min=0), least)
            most = np.where(rises & (lower == 0), most.clip(max=0), most)
        return np.stack([np.minimum(least, most), most], axis=1)

    def _by_sums(self, bounds: Bounds, first: Inputs, second: Inputs) -> Floats:
        """The most of the difference, by the sums' own bounds as functions of the shared features."""
        above, below = bounds.slopes[0, 1], bounds.slopes[1, 0]
        own = np.zeros(below.shape)
        own[self._changed_places] = below[self._changed_places]
        return np.asarray(
            first.highest(above + below - own)
            + second.highest(own)
            + bounds.offsets[0, 1]
            + bounds.offsets[1, 0]
        )

    def _scores(self, blames: Floats, inputs: Sequence[Inputs], lows: Floats, highs: Floats) -> Floats:
        """By column and box, how much splitting there should help."""
        scores = np.zeros(lows.shape)
        for view, blame, own in zip(self.views, blames, inputs, strict=False):
            by_feature = blame * own.radius
            for index in view:
                scores[index] += by_feature[self.columns[index].places].sum(axis=0)
        for index, column in enumerate(self.columns):
            if column.is_encoded:
                scores[index] *= 2 / (highs[index] - lows[index] + 1)
            # Until both inputs' listed values are known, their difference is not.
            if column.is_listed and column.axis.name in self.obligation.changed and len(column.cells) <= 16:
                scores[index] = np.inf
        return scores

    def is_ruled_out(
        self, lows: Floats, highs: Floats, splits: tuple[Indices, Floats] | None = None
    ) -> Flags:
        """Which boxes have no pair that meets the premises. Where a test is open, it is put into `splits`."""
        is_ruled_out = np.zeros(lows.shape[1], bool)
        for formula, side in self._open_premises:
            somewhere, everywhere, (columns, cuts) = self._truths(formula, side, lows, highs)
            is_ruled_out |= ~somewhere
            if splits:
                is_open = ~everywhere & (columns >= 0)
                splits[0][is_open], splits[1][is_open] = columns[is_open], cuts[is_open]
        if (lower := self.obligation.lower) is not None:
            lesser, greater = (self.views[side][self._changed[0]] for side in (lower, 1 - lower))
            is_ruled_out |= self._numbers(lesser, lows) >= self._numbers(greater, highs)
        return is_ruled_out

    def _numbers(self, index: int, ends: Floats) -> Floats:
        """Numbers in the order of a changed column's values, whichever of them each input has."""
        column = self.columns[index]
        return np.asarray(
            column.cells[ends[index].astype(np.int64)] if column.is_listed else ends[index], float
        )

    @cached_property
    def _open_premises(self) -> list[tuple[sx.Expr, int]]:
        """Those that do not hold all over the root."""
        lows = np.array([[column.low] for column in self.columns])
        highs = np.array([[column.tops[-1]] for column in self.columns])
        premises = ((negation_normal_form(formula), side) for formula, side in self.obligation.formulas)
        return [
            (formula, side)
            for formula, side in premises
            if not self._truths(formula, side, lows, highs)[1].all()
        ]

    def _truths(
        self, formula: sx.Expr, side: int, lows: Floats, highs: Floats
    ) -> tuple[Flags, Flags, tuple[Indices, Floats]]:
        """By box: whether a formula holds somewhere, and everywhere; and a split at one of its open tests.

        A test that is not plain is taken to hold.
        """
        count = lows.shape[1]
        names = sx.columns_read(formula)
        indices = [index for index in self.views[side] if [self.columns[index].axis.name] == names]
        if indices and is_plain_test(formula, self.columns[indices[0]].axis):
            column = self.columns[index := indices[0]]
            if (formula, side) not in self._tests:
                self._tests[formula, side] = meeting(formula, column.axis, column.dimension.tops)[
                    column.cells
                ]
            flags = self._tests[formula, side]
            first, last = np.searchsorted(column.tops, [lows[index], highs[index]])
            run_ends = np.flatnonzero(np.append(flags[1:] != flags[:-1], True))
            run_end = run_ends[np.searchsorted(run_ends, first)]
            is_open = run_end < last
            return (
                flags[first] | is_open,
                flags[first] & ~is_open,
                (np.where(is_open, index, -1), column.tops[run_end]),
            )
        if not isinstance(formula, sx.And | sx.Or) or not formula.operands:
            holds = np.full(count, formula != sx.FALSE)
            return holds, holds, (np.full(count, -1), np.zeros(count))
        somewhere, everywhere, splits = zip(
            *(self._truths(own, side, lows, highs) for own in formula.operands), strict=True
        )
        columns, cuts = (np.array(own) for own in zip(*splits, strict=True))
        is_open = np.array(somewhere) & ~np.array(everywhere) & (columns >= 0)
        chosen = is_open.argmax(axis=0), np.arange(count)
        joined = np.any if isinstance(formula, sx.Or) else np.all
        return (
            joined(somewhere, axis=0),
            joined(everywhere, axis=0),
            (np.where(is_open[chosen], columns[chosen], -1), cuts[chosen]),
        )

    def heights(self, points: Floats) -> Floats:
        """By how much each pair breaks the obligation, but for rounding. It does so if that is above 0."""
        sums = []
        for side in (0, 1):
            values = self.inputs(points, points, side).least
            for depth, layer in enumerate(self._network.layers):
                values = layer.weights.T @ (values.clip(min=0) if depth else values) + layer.biases[:, None]
            sums.append(values[0])
        heights = [sums[0] - sums[1] - self.obligation.gap] if self.obligation.has_own_gap else []
        for own, (above, up_to) in zip(sums, self.obligation.windows, strict=True):
            heights += [own - above, up_to - own]
        return np.where(
            self.is_ruled_out(points, points), -np.inf, np.nan_to_num(np.min(heights, axis=0), nan=-np.inf)
        )
