"""What each row's decision adds to a mean.

Row i has a weight w_i, a membership m_i from 0 to 1, and an amount a_i, which is m_i times its value:

    mean = Σ w_i·a_i / mass,   with mass = Σ w_i·m_i

Approving the row instead of refusing it changes these by Δa_i and Δm_i. To first order the mean moves by

    w_i·effect_i / mass,   with effect_i = Δa_i - mean·Δm_i

That is exact where Δm_i is 0: in every mean whose rows the decisions do not choose, as they do for precision.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats


@dataclass(frozen=True)
class Mean:
    """The mean of `of` over the rows where `given` holds. Neither has a group variable."""

    of: sx.Expr
    given: sx.Expr

    def parts(self, evaluate: Callable[[sx.Expr], Floats]) -> tuple[Floats, Floats]:
        """Each row's membership and amount. `evaluate` gives a node's numbers, with NaN for unknown."""
        probable = next((part for part in sx.walk(self.given) if isinstance(part, sx.Probable)), None)
        if probable is None:
            membership = np.nan_to_num(evaluate(self.given))
        else:
            chances = [np.nan_to_num(evaluate(node)) for node in probable.probabilities]
            chances.append(np.clip(1 - np.sum(chances, axis=0), 0, 1))
            givens = (sx.substitute(self.given, {probable: sx.Text(name)}) for name in (*probable.values, ""))
            membership = (np.array(chances) * np.nan_to_num(list(map(evaluate, givens)))).sum(axis=0)
        values = evaluate(self.of)
        membership = membership * ~np.isnan(values)
        return membership, membership * np.nan_to_num(values)


@dataclass(frozen=True, eq=False)
class MeanValue:
    """A mean under one model. A row's `influence` is its part in the mean's sampling error."""

    value: float
    mass: float
    effect: Floats
    influence: Floats


@dataclass(frozen=True, eq=False)
class Decided:
    """Some rows with a model's outputs, and the same rows as if all were approved or all refused.

    For a regressor, those are the rows with each value a little higher, and a little lower.
    """

    rows: Rows
    approved: Table
    refused: Table
    _values: dict[Mean, MeanValue] = field(default_factory=dict)

    @staticmethod
    def of(rows: Rows, outputs: Mapping[sx.Expr, pl.Series]) -> Decided:
        """`outputs` has two values for each output of the model: a refused row's, then an approved row's."""
        table = rows.table
        refused, approved = (
            table.with_values(
                {node: pair.new_from_index(end, table.height) for node, pair in outputs.items()}
            )
            for end in (0, 1)
        )
        return Decided(rows, approved, refused)

    def keeping(self, kept: Flags) -> Decided:
        """The same for some of the rows."""
        mask = pl.Series(kept)
        rows = replace(self.rows, table=self.rows.table.keeping(mask))
        return Decided(rows, self.approved.keeping(mask), self.refused.keeping(mask))

    def read(self, mean: Mean) -> MeanValue:
        """The mean over these rows."""
        if mean not in self._values:
            self._values[mean] = self._read(mean)
        return self._values[mean]

    def _read(self, mean: Mean) -> MeanValue:
        (membership, amount), (membership_high, amount_high), (membership_low, amount_low) = (
            mean.parts(partial(numbers_in, table)) for table in (self.rows.table, self.approved, self.refused)
        )
        weights = self.rows.weights()
        mass = float(weights @ membership) or 1.0
        value = float(weights @ amount) / mass
        # Rounding gives models that are nearly alike the same effects, which are then estimated once.
        effect = amount_high - amount_low - round(value, 2) * (membership_high - membership_low)
        return MeanValue(value, mass, effect, influence=weights * (amount - value * membership) / mass)


def numbers_in(table: Table, node: sx.Expr) -> Floats:
    """A formula or a number for each row. NaN is unknown."""
    return np.asarray(table.evaluate(node).cast(pl.Float64).to_numpy())
