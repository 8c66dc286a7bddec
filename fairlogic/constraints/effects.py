"""A mean of a model's outcomes over some rows, and what each row's decision adds to it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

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


@dataclass(frozen=True, eq=False)
class MeanValue:
    """A mean under one model.

    Approving row i instead of refusing it moves the mean by weight[i] * effect[i] / mass.
    The squares of `influence` add up to the mean's variance.
    """

    value: float
    mass: float
    effect: Floats
    influence: Floats


@dataclass(frozen=True, eq=False)
class Decided:
    """Some rows with a model's outputs, and the same rows as if all were approved or all refused."""

    rows: Rows
    approved: Table
    refused: Table
    # All the rows, if these are only some of them.
    whole: Decided | None = None
    _values: dict[Mean, MeanValue] = field(default_factory=dict)

    @property
    def of_every_row(self) -> Decided:
        """The same for all the rows that these were kept from."""
        return self.whole or self

    def keeping(self, kept: Flags) -> Decided:
        """The same for some of the rows."""
        mask = pl.Series(kept)
        rows = replace(self.rows, table=self.rows.table.keeping(mask))
        return Decided(rows, self.approved.keeping(mask), self.refused.keeping(mask), whole=self)

    def read(self, mean: Mean) -> MeanValue:
        """The mean over these rows."""
        if mean not in self._values:
            self._values[mean] = self._read(mean)
        return self._values[mean]

    def _read(self, mean: Mean) -> MeanValue:
        weights = self.rows.weights()
        membership, values = _parts(mean, self.rows.table)
        mass = float(weights @ membership) or 1.0
        value = float(weights @ (membership * values)) / mass
        inside_if_approved, if_approved = _parts(mean, self.approved)
        inside_if_refused, if_refused = _parts(mean, self.refused)
        if np.array_equal(inside_if_approved, inside_if_refused):
            effect = inside_if_approved * (if_approved - if_refused)
        else:
            # The decision moves a row in or out, as it does for precision.
            level = round(value, 2)
            effect = inside_if_approved * (if_approved - level) - inside_if_refused * (if_refused - level)
        counts_people = self.rows.weighting is not None and self.rows.weighting.counts_people
        spread = np.sqrt(weights) if counts_people else weights
        return MeanValue(
            value=value, mass=mass, effect=effect, influence=spread * membership * (values - value) / mass
        )


def _parts(mean: Mean, table: Table) -> tuple[Floats, Floats]:
    """How far each row counts in the mean, and its value there."""
    values = _numbers(mean.of, table)
    probable = next((part for part in sx.walk(mean.given) if isinstance(part, sx.Probable)), None)
    if probable is None:
        membership = np.nan_to_num(_numbers(mean.given, table))
    else:
        chances = [np.nan_to_num(_numbers(node, table)) for node in probable.probabilities]
        chances.append(np.clip(1 - np.sum(chances, axis=0), 0, 1))
        membership = np.zeros(table.height)
        for name, chance in zip((*probable.values, ""), chances, strict=True):
            membership += chance * np.nan_to_num(
                _numbers(sx.substitute(mean.given, {probable: sx.Text(name)}), table)
            )
    return membership * ~np.isnan(values), np.nan_to_num(values)


def _numbers(node: sx.Expr, table: Table) -> Floats:
    return np.asarray(table.evaluate(node).cast(pl.Float64).to_numpy())
