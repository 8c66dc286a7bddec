"""Checks proofs about a linear model. The bounds of its terms are added without rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from fairlogic.forms.base import Obligation
from fairlogic.forms.linear import LinearForm, Term
from fairlogic.proofs.split_trees import (
    DIFFERENCES,
    AxisCells,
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

    def check(self, obligation: Obligation, proof: Any) -> None:
        """Raise `Rejected` unless the proof shows the obligation."""
        mentioned = numbers_mentioned(self._model, [obligation])
        # The model has no thresholds, so a proof may cut a column wherever it likes.
        with rejecting_malformed():
            for name, _, top, _ in (split for tree in proof["trees"] for split in tree["splits"]):
                mentioned[name].append(float(top))
        _OnCells(self._model, mentioned, obligation.changed).check(obligation, proof)


class _OnCells(SplitTreeChecker):
    def __init__(
        self, model: LinearForm, mentioned: Mapping[str, Sequence[float]], changed: Sequence[str]
    ) -> None:
        super().__init__(model.axes, mentioned, changed)
        self._model = model
        self._bounds = {term.axis.name: _bounds(term, self._cells[term.axis.name]) for term in model.terms}
        self._most = cache(self._find_most)

    def _is_bounded(self, reason: int, region: ProofNode) -> bool:
        model = self._model
        if reason == DIFFERENCES:
            return all(term.is_inert for term in model.terms if term.axis.name in self._changed)
        # Input 0 must have a sum above 0, and input 1 a negated sum above 0.
        parts = [-model.offset if reason else model.offset, model.slack]
        for name, cells in self._cells.items():
            parts.append(self._most(name, region.box.get(self._key(name, reason), cells.everything), reason))
        return math.fsum(parts) < 0

    def _find_most(self, name: str, cells: int, side: int) -> float:
        lower, upper = self._bounds[name]
        return float(max(most for cell, most in enumerate(-lower if side else upper) if cells >> cell & 1))


def _bounds(term: Term, cells: AxisCells) -> tuple[Floats, Floats]:
    """The least and the most that a term adds on each cell."""
    axis = term.axis
    if axis.values is not None:
        positions = np.arange(len(axis.values), dtype=np.float64)
        return term.bounds(positions, positions)
    following = np.nextafter(cells.plain[:-1], np.inf)
    missing = [math.nan] * axis.may_be_missing
    lows = [axis.low, *(np.ceil(following) if axis.is_whole else following), *missing]
    return term.bounds(np.array(lows), np.array([*cells.plain, *missing]))
