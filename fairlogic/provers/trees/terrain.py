"""How changed columns move the sum of a tree ensemble."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Window
from fairlogic.forms.ensembles import Ensemble
from fairlogic.provers.base import GapProof, Terrain
from fairlogic.provers.dimensions import Dimension
from fairlogic.provers.trees.oracle import WORK_PER_SECOND, Oracle
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.context import RunContext


def difference_oracle(ensemble: Ensemble, obligation: Obligation, context: RunContext) -> Oracle:
    """An oracle for the obligation's gap alone. Its proofs hold of the whole ensemble."""
    unwindowed = replace(obligation, windows=(Window(), Window()))
    return Oracle(_pruned(ensemble, obligation.changed), unwindowed, context, context.seed)


def _pruned(ensemble: Ensemble, changed: tuple[str, ...]) -> Ensemble:
    """With a leaf of 0 for each subtree that both inputs of a pair must walk alike.

    A saturated model is left whole, since what it adds depends on all its leaves.
    """
    if len(ensemble.limits):
        return ensemble
    positions = [position for position, axis in enumerate(ensemble.axes) if axis.name in changed]
    reads_changed = np.isin(ensemble.axis, positions)
    # The splits that a pair passes before the first on a changed column.
    levels = [ensemble.roots]
    while len(splits := levels[-1][(ensemble.axis[levels[-1]] >= 0) & ~reads_changed[levels[-1]]]):
        levels.append(np.append(ensemble.left[splits], ensemble.right[splits]))
    matters = reads_changed.copy()
    for nodes in reversed(levels):
        splits = nodes[ensemble.axis[nodes] >= 0]
        matters[splits] |= matters[ensemble.left[splits]] | matters[ensemble.right[splits]]
    is_cut = np.zeros(len(matters), bool)
    is_cut[np.concatenate(levels)] = True
    is_cut &= ~matters
    return replace(
        ensemble,
        roots=ensemble.roots[matters[ensemble.roots] | (np.arange(len(ensemble.roots)) == 0)],
        axis=np.where(is_cut, -1, ensemble.axis),
        value=np.where(is_cut, 0.0, ensemble.value),
    )


class TreeTerrain(Terrain):
    """Its cells lie between the model's thresholds."""

    def __init__(self, form: Ensemble, flip: Obligation, _rows: pl.DataFrame) -> None:
        context = RunContext()
        self.dimensions = [
            Dimension.of(replace(axis, zero=None), np.append(form.cuts_on(position), axis.zero or ()))
            for position, axis in enumerate(form.axes)
        ]
        self._whole = Oracle(form, Obligation(), context, 0)
        self._differences = difference_oracle(form, replace(flip, gap=0.0), context)
        # For each oracle and axis, its own cell for each of ours.
        self._cells = {
            oracle: [
                theirs.cells_of(ours.values_in(np.arange(ours.size)))
                for ours, theirs in zip(self.dimensions, oracle.grid.dimensions, strict=True)
            ]
            for oracle in (self._whole, self._differences)
        }

    @property
    def work(self) -> float:
        return self._whole.work + self._differences.work

    def sums_along(self, points: Indices, position: int, cells: Indices, for_differences: bool) -> Floats:
        oracle = self._differences if for_differences else self._whole
        own_cells = self._cells[oracle]
        own_points = np.column_stack([own[column] for own, column in zip(own_cells, points.T, strict=True)])
        return oracle.sums_along(own_points, position)[:, own_cells[position][cells]]

    def least_gap(self, obligation: Obligation, most: float, seconds: float, context: RunContext) -> GapProof:
        oracle = self._differences
        oracle.context = context
        if oracle.compiled.is_too_large or not oracle.has_differences:
            return GapProof(np.inf, None)
        box = oracle.root
        for side in (0, 1):
            # What both inputs share is said of input 0.
            formulas = [formula for formula, own in obligation.formulas if own == side]
            cells = [dimension.meeting(formulas) for dimension in oracle.grid.dimensions]
            box = box.meet(oracle.compiled.lifted(oracle.grid.box(cells), side))
        if not box.is_filled[0]:
            return GapProof(obligation.gap, {"splits": [], "steps": []})
        gap, answer = oracle.least_gap(box, obligation.gap, most, seconds * WORK_PER_SECOND)
        return GapProof(
            gap, answer.proof, self.pairs_of([oracle.inputs(answer.points, side) for side in (0, 1)])
        )
