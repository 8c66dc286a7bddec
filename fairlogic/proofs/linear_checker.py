"""Checks proofs about a linear model. The bounds of its terms are added without rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from fairlogic.forms.base import Obligation
from fairlogic.forms.linear import LinearForm
from fairlogic.proofs.split_trees import (
    DIFFERENCES,
    ProofNode,
    SplitTreeChecker,
    numbers_mentioned,
    rejecting_malformed,
)
from fairlogic.runtime.arrays import Floats


class LinearChecker:
    """Checks proofs about one model."""

    def __init__(self, model: LinearForm) -> None:
        self._model = model

    def check(self, obligation: Obligation, tree: Any) -> None:
        """Raise `Rejected` unless the split tree shows the obligation."""
        mentioned = numbers_mentioned(self._model, [obligation])
        # The model has no thresholds, so a proof may cut a column wherever it likes.
        with rejecting_malformed():
            for name, _, top, _ in tree["splits"]:
                mentioned[name].append(float(top))
        _OnCells(self._model, mentioned, obligation.changed).check(obligation, tree)


class _OnCells(SplitTreeChecker):
    def __init__(
        self, model: LinearForm, mentioned: Mapping[str, Sequence[float]], changed: Sequence[str]
    ) -> None:
        super().__init__(model.axes, mentioned, changed)
        self._model = model
        self._terms = {term.axis.name: term for term in model.terms}
        self._bounds = cache(self._find_bounds)

    def _is_bounded(self, reason: int, region: ProofNode, obligation: Obligation) -> bool:
        if reason == DIFFERENCES:
            return self._is_within_gap(region, obligation)
        model = self._model
        above, up_to = obligation.windows[reason]
        cells = {name: self._cells_on(region, self._key(name, reason)) for name in self._terms}
        bounds = [self._bounds(name, own) for name, own in cells.items()]
        most = [model.offset, model.slack, *(most for _, most in bounds)]
        least = [model.offset, -model.slack, *(least for least, _ in bounds)]
        return (above > -math.inf and math.fsum([*most, -above]) <= 0) or (
            up_to < math.inf and math.fsum([*least, -up_to]) > 0
        )

    def _is_within_gap(self, region: ProofNode, obligation: Obligation) -> bool:
        """Only the changed columns' terms differ, but every term adds to each input's rounding."""
        pairs = {name: [self._cells_on(region, (name, side)) for side in (0, 1)] for name in self._changed}
        if obligation.gap >= 0 and not any(
            self._may_favour_first(name, first, second, obligation.lower)
            for name, (first, second) in pairs.items()
        ):
            return True
        parts = [2 * self._model.slack, -obligation.gap]
        for name, term in self._terms.items():
            if name in pairs:
                parts += [self._bounds(name, pairs[name][0])[1], -self._bounds(name, pairs[name][1])[0]]
            else:
                parts.append(2 * term.errors(*self._ends(name, self._cells_on(region, (name, 0)))).max())
        return math.fsum(parts) <= 0

    def _may_favour_first(self, name: str, first: int, second: int, lower: int | None) -> bool:
        """Whether some product may be greater for input 0. If none is, no rounding makes its sum greater."""
        term = self._terms[name]
        ends = [self._ends(name, cells) for cells in (first, second)]
        for product in term.products:
            of_first, of_second = (term.ends(product, *own) for own in ends)
            sign = math.copysign(1, product.weight)
            is_in_order = (
                lower is not None
                and term.axis.values is None
                and all(product.feature.rises_from(lows).all() for lows, _ in ends)
                and (sign > 0) == (lower == 0)
            )
            is_same = (of_first == of_first.flat[0]).all() and (of_second == of_first.flat[0]).all()
            is_no_greater = (sign * of_first).max() <= (sign * of_second).min()
            if not (is_same or (product.is_single and (is_in_order or is_no_greater))):
                return True
        return False

    def _find_bounds(self, name: str, cells: int) -> tuple[float, float]:
        """The least and the most that a term adds on these cells."""
        lower, upper = self._terms[name].bounds(*self._ends(name, cells))
        return float(lower.min()), float(upper.max())

    def _ends(self, name: str, chosen: int) -> tuple[Floats, Floats]:
        """The lowest and the highest number of each of these cells. A listed value has its position."""
        cells = self._cells[name]
        axis = cells.axis
        flags = cells.flags(chosen)
        if axis.values is not None:
            positions = np.flatnonzero(flags).astype(np.float64)
            return positions, positions
        following = np.nextafter(cells.plain[:-1], np.inf)
        missing = [math.nan] * axis.may_be_missing
        lows = [axis.low, *(np.ceil(following) if axis.is_whole else following), *missing]
        return np.array(lows)[flags], np.array([*cells.plain, *missing])[flags]
