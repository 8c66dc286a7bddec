"""The constraints on a table by cell, which is a set of rows that no constraint tells apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlogic.constraints.dual import typical_slopes
from fairlogic.constraints.row_kinds import fingerprints, numbered
from fairlogic.language.diagnostics import error
from fairlogic.learning.steering import DECISIONS, REQUIRED, SCORES, Constraints
from fairlogic.runtime.arrays import Floats, Indices

_MOST_ENTRIES = 20_000_000
# At most so many directions in which the cells differ are estimated from a row's bins.
_MOST_ESTIMATED = 6


@dataclass(frozen=True, eq=False)
class Cells:
    """Each inequality is scaled so that its slopes are typically 1.

    A pair of `sums` has, by output and cell, the sum of mass times output. All the mass is 1.
    """

    constraints: Constraints
    of_row: Indices
    mass: Floats
    # By cell and sum of the constraints, what a unit of mass adds.
    amounts: Floats
    scale: Floats

    @staticmethod
    def of(constraints: Constraints, mass: Floats, labels: Floats) -> Cells:
        """The cells of rows with these shares of the mass."""
        per_mass = (constraints.sums / mass).tocsc()
        marks = fingerprints(per_mass)
        of_row = numbered((marks / (np.abs(marks).max() or 1)).round(11))
        if (of_row.max() + 1) * per_mass.shape[0] > _MOST_ENTRIES:
            message = "the requirements compare too many groups and kinds of row to steer the learner"
            raise error(message, hint="leave out small groups with `if`, or put numbers in bins")
        _, first_rows = np.unique(of_row, return_index=True)
        amounts = per_mass[:, first_rows].toarray().T
        cell_mass = np.bincount(of_row, mass).astype(np.float64)
        gradient = constraints.gradient(constraints.totals(np.array([labels, labels])))
        scale = typical_slopes(amounts @ gradient.T, cell_mass)
        return Cells(constraints, of_row, cell_mass, amounts, np.where(scale > 1e-5, scale, 1.0))

    @cached_property
    def penalty(self) -> Floats:
        """For each inequality, the share of the fit that a unit of its excess costs."""
        constraints = self.constraints
        return np.asarray(np.maximum(constraints.penalty * self.scale, REQUIRED * constraints.is_required))

    @cached_property
    def directions(self) -> Floats:
        """By cell, the principal components of the amounts. Over the mass each has mean 0 and variance 1."""
        centred = self.amounts - self.mass @ self.amounts
        roots = np.sqrt(self.mass)[:, None]
        vectors, sizes, _ = np.linalg.svd(roots * centred / typical_slopes(self.amounts, self.mass), False)
        return np.asarray(vectors[:, sizes > 1e-4][:, :_MOST_ESTIMATED] / roots)

    def sums(self, cell: Indices, amounts: Floats) -> Floats:
        """The pair of sums of some `amounts`, which are by output and row."""
        return np.array([np.bincount(cell, own, len(self.mass)) for own in amounts], np.float64)

    def _totals(self, sums: Floats) -> Floats:
        return np.asarray(np.choose(self.constraints.output_of_sum, sums @ self.amounts))

    def excess(self, sums: Floats) -> Floats:
        """How far each inequality is missed."""
        return self.constraints.excess(self._totals(sums)) / self.scale

    def slopes(self, sums: Floats) -> Floats:
        """By cell and inequality, what a unit of mass adds to the excess there."""
        gradient = self.constraints.gradient(self._totals(sums))
        return np.ascontiguousarray(self.amounts @ gradient.T / self.scale)

    def prices(self, slopes: Floats, multipliers: Floats, cell: Indices, surprise: Floats) -> Floats:
        """By output and row, Σ multiplier·slope as it is expected from the row's bins.

        `surprise` is by direction and row: the expected direction less that of the row's own cell.
        """
        by_output = multipliers * (self.constraints.output == np.array([[DECISIONS], [SCORES]]))
        by_cell = by_output @ slopes.T
        return np.asarray(by_cell.take(cell, axis=1) + (by_cell * self.mass) @ self.directions @ surprise)
