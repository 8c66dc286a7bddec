"""How changed columns move the sum of a linear model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Window
from fairlogic.forms.linear import LinearForm
from fairlogic.provers.base import GapProof, Terrain
from fairlogic.provers.dimensions import Dimension
from fairlogic.provers.linear.search import LinearSearch
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.context import RunContext

# The checker adds in another order.
_ROOM = 1e-12


class LinearTerrain(Terrain):
    """The difference is that of the changed columns' terms, so a bound on it is exact without a search."""

    is_exact = True

    def __init__(self, form: LinearForm, _flip: Obligation, rows: pl.DataFrame) -> None:
        self._form = form
        self.dimensions = [
            Dimension.around(term.axis, term.tops, rows[term.axis.name]) for term in form.terms
        ]
        pairs = zip(form.terms, self.dimensions, strict=True)
        with np.errstate(invalid="ignore"):
            middles = [np.mean(term.bounds(own.examples, own.examples), axis=0) for term, own in pairs]
        self._terms = [np.where(np.isfinite(own), own, 0.0) for own in middles]

    def sums_along(self, points: Indices, position: int, cells: Indices, for_differences: bool) -> Floats:
        others = [term[points[:, index]] for index, term in enumerate(self._terms) if index != position]
        rest = self._form.offset + sum(others, np.zeros(len(points)))
        return np.asarray(rest[:, None] + self._terms[position][cells])

    def least_gap(self, obligation: Obligation, most: float, seconds: float, context: RunContext) -> GapProof:
        unwindowed = replace(obligation, windows=(Window(), Window()), gap=0.0)
        search = LinearSearch(self._form, unwindowed, context)
        excess = search.excess(search.root).most if all(search.root.values()) else 0.0
        gap = max(excess * (1 + _ROOM), 0.0)
        if gap > most or gap == np.inf:
            return GapProof(gap, None)
        return GapProof(gap, LinearSearch(self._form, replace(unwindowed, gap=gap), context).decide(1).proof)
