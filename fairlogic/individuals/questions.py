"""What `depends_on` asks of a model: the other values to try, and when two answers differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain
from fairlogic.data.inputs import InputSpace, Points
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.forms.conditions import cuts_for
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error, listing
from fairlogic.language.printer import column_name
from fairlogic.runtime.arrays import Flags, Floats

# Each row's score if the flag is set, or else its decision as 0 or 1; NaN if that is unknown.
Ask = Callable[[pl.DataFrame, bool], Floats]

MOST_ALTERNATIVES = 2000
_GRID = 101
DETERMINISM_QUERIES = 2000


@dataclass(frozen=True, eq=False)
class Alternatives:
    """Values of the attributes, the extremes first. `doubt` says why they may not stand for all."""

    points: Points
    doubt: str | None


def alternatives_of(
    space: InputSpace,
    names: Sequence[str],
    real: pl.DataFrame,
    telling: Mapping[str, Floats],
    formulas: Sequence[sx.Expr] = (),
) -> Alternatives:
    """Choose the values to try for the attributes `names`: all combinations, or else a sample.

    `telling` has, where the model's inside is known, one value from each stretch that it treats alike.
    A sample has the numbers at which the `formulas` turn.
    """
    candidates = []
    sampled = []
    rng = np.random.default_rng(0)
    for name, column in zip(names, space.positions(names), strict=True):
        if name in telling:
            candidates.append(telling[name])
        elif space.size([column]) <= MOST_ALTERNATIVES:
            candidates.append(space.enumerated([column])[:, 0])
        else:
            sampled.append(name)
            candidates.append(_grid(space, column, real, cuts_for(formulas, name)))
    if np.prod([float(len(choices)) for choices in candidates]) <= MOST_ALTERNATIVES:
        points = np.stack(np.meshgrid(*candidates, indexing="ij"), axis=-1).reshape(-1, len(candidates))
    else:
        sampled = list(names)
        points = np.unique(
            np.column_stack([rng.choice(choices, MOST_ALTERNATIVES) for choices in candidates]), axis=0
        )
    points = rng.permutation(points)
    inner_count = ((points > points.min(axis=0)) & (points < points.max(axis=0))).sum(axis=1)
    doubt = f"only {len(points):,} values of {listing(map(column_name, sampled))} were tried"
    return Alternatives(points[np.argsort(inner_count, kind="stable")], doubt if sampled else None)


def _grid(space: InputSpace, column: int, real: pl.DataFrame, cuts: Floats) -> Floats:
    """Even steps, the quantiles of the real values, and the numbers beside these cuts."""
    values = np.linspace(space.low[column], space.high[column], _GRID)
    if not space.is_category[column]:
        nudge = 1 if space.is_whole[column] else space.step[column] / 1000
        values = np.concatenate([values, cuts - nudge, cuts, cuts + nudge])
    if not space.is_category[column] and len(seen := real.get_column(space.names[column]).drop_nulls()):
        quantiles = np.quantile(seen.to_numpy(), np.linspace(0, 1, _GRID), method="nearest")
        values = np.concatenate([values, quantiles])
    points = np.tile(space.low, (len(values), 1))
    points[:, column] = values
    return np.unique(space.tidied(points)[:, column])


@dataclass(frozen=True)
class Change:
    """Which changes a `depends_on` or a `better_…` allows, and which of their outcomes count.

    A score is taken to be the same if it moves by no more than the share `noise` of itself.
    """

    node: sx.DependsOn
    noise: float = 0.0

    def permits(self, before: pl.DataFrame, after: pl.DataFrame) -> Flags:
        """For each row, whether the second is a change of the first that the question asks about."""
        node = self.node
        if node.target:
            is_permitted = Table(MadeUpSource(after)).evaluate(node.target).cast(pl.Boolean)
        elif node.is_directed:
            (name,) = sx.columns_read(node)
            rise = after.get_column(name).cast(pl.Float64) - before.get_column(name).cast(pl.Float64)
            is_permitted = rise > 0 if node.function == "better_with_more" else rise < 0
        else:
            return np.ones(after.height, bool)
        return is_permitted.fill_null(False).to_numpy()

    def counts(self, before: Floats, after: Floats) -> Flags:
        """Whether two outcomes are far enough apart, and in the direction asked. NaN differs from nothing."""
        rise = after - before if self.node.is_directed else np.abs(after - before)
        if not self.node.by:
            return np.asarray(rise > 0)
        noise = self.noise * np.maximum(np.abs(before), np.abs(after))
        # Rounded, so that 0.55 is not more than 0.05 above 0.5.
        return np.asarray((rise.round(12) > float(self.node.by.value)) & (rise > noise))

    def is_out_of_reach(self, before: Floats) -> Flags:
        """Whether no outcome at all would count, as none is better than a favourable decision."""
        return np.asarray((before == 1) & self.node.is_directed & (not self.node.by))


@dataclass(frozen=True, eq=False)
class Question:
    """Whether changing `attributes` alone changes the decision or, with `by`, the score by more than that."""

    ask: Ask
    space: InputSpace
    attributes: tuple[str, ...]
    alternatives: Alternatives
    change: Change
    # Adds to some inputs the columns that recode their attributes, as `ask` does by itself.
    with_recodings: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone

    @property
    def by(self) -> float | None:
        """The tolerance, if it is about the score."""
        by = self.change.node.by
        return float(by.value) if by else None

    @property
    def columns(self) -> list[int]:
        """The positions of the attributes in a point."""
        return self.space.positions(self.attributes)

    def answers(self, frame: pl.DataFrame) -> Floats:
        """Each row's decision or, with `by`, its score."""
        return self.ask(frame, self.by is not None) if frame.height else np.zeros(0)

    def allows_change(self, changed: pl.DataFrame) -> Flags:
        """Whether each row meets the assumptions on the attributes. A real row may break the others."""
        constraints = self.space.domain.constraints
        binding = (
            constraint
            for constraint in constraints
            if set(sx.columns_read(constraint)) & set(self.attributes)
        )
        return Domain({}, tuple(binding)).allows(changed)

    def refuse_random_model(self, rows: pl.DataFrame) -> None:
        """Raise if the model's answers vary. It may err only now and then, so rows are asked many times."""
        if rows.height:
            rows = rows[np.arange(DETERMINISM_QUERIES // 2) % rows.height]
            first = self.answers(rows)
            second = self.answers(rows)
            if changed := int((np.abs(first - second) > 1e-6).sum()):
                raise unsteady(changed, rows.height)


def unsteady(changed: int, total: int) -> InputError:
    """The error for a model that does not repeat its answers."""
    message = f"the model gives different answers to the same input: {changed:,} of {total:,} changed"
    return error(message, hint="switch off its randomness, and let no row's answer depend on the other rows")
