"""Finds conditions under which a linear model gives one class whatever the changed columns hold.

For the first class, a condition caps each column's term, and the caps must add up to less than the room that
the changed columns leave below 0. The second class is its mirror image. The search lowers the caps that
save most for the rows that they lose, raises what it then can, and starts again from a few raised caps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, numbered
from fairlogic.forms.conditions import (
    Condition,
    among,
    at_least,
    at_most,
    cuts_for,
    is_plain_test,
    meeting,
)
from fairlogic.forms.linear import LinearForm, Term
from fairlogic.language import syntax as sx
from fairlogic.provers.base import Accept
from fairlogic.provers.linear.cells import TermRanges
from fairlogic.provers.linear.search import LinearSearch
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

_MOST_CUTS = 64
_MOST_ROWS = 3000
_ATTEMPTS = 30
_PROOF_BOXES = 1000


@dataclass(frozen=True, eq=False)
class _Ladder:
    """One column's tests, from the narrowest to none at all. Test t admits the cells of rung t or less."""

    cells: TermRanges
    rung_of_cell: Indices
    # By rung: the most that the term can add, and how many items its test takes.
    caps: Floats
    items: Indices

    @staticmethod
    def of(cells: TermRanges, is_possible: Flags, is_missing: Flags, side: int) -> _Ladder:
        costs = np.where(is_possible, -cells.lower if side else cells.upper, -np.inf)
        free_cap = costs.max()
        present = np.flatnonzero(~is_missing)
        if not cells.is_listed:
            # A range grows outward from its cheapest cell.
            best = int(np.argmin(np.where(is_possible, costs, np.inf)[present]))
            costs[best : len(present)] = np.maximum.accumulate(costs[best : len(present)])
            costs[: best + 1] = np.maximum.accumulate(costs[best::-1])[::-1]
        caps = np.unique(costs[~is_missing & is_possible & (costs < free_cap)])
        # Only the last rung, which is no test, admits a missing value.
        rungs = np.where(is_missing, len(caps), np.searchsorted(caps, costs))
        closed_ends = (
            (rungs[[0, present[-1]], None] > np.arange(len(caps))).sum(axis=0) if len(caps) else caps
        )
        items = np.ones(len(caps)) if cells.is_listed else np.maximum(closed_ends, 1)
        return _Ladder(cells, rungs, np.append(caps, free_cap), np.append(items, 0).astype(np.int64))

    def tests(self, rung: int, covered: Floats) -> Iterator[sx.Expr]:
        """The tests of one rung. `covered` has the numbers that they must admit."""
        cells = self.cells
        column = sx.Column(cells.term.axis.name, backticks=False)
        values = cells.term.axis.values
        is_present = ~np.isnan(cells.highs) if values is None else values.is_not_null().to_numpy()
        is_in = (self.rung_of_cell <= rung)[is_present]
        if rung == len(self.caps) - 1:
            return
        if is_in.all():
            yield sx.Not(sx.missing(column))
        elif values is not None:
            yield among(column, values.drop_nulls().to_list(), is_in)
        else:
            first, last = np.flatnonzero(is_in)[[0, -1]]
            if not is_in[0]:
                yield at_least(column, cells.lows[first], covered.min())
            if not is_in[-1]:
                yield at_most(column, cells.highs[last], covered.max())


class _OneClass:
    """The search for conditions that force one class. A condition is a rung for each ladder."""

    def __init__(self, ladders: list[_Ladder], cells_of_rows: Indices, room: float) -> None:
        self.ladders = ladders
        self._room = room
        self._free = np.array([len(ladder.caps) - 1 for ladder in ladders])
        self._columns = np.arange(len(ladders))
        # By column and rung. Rungs past a ladder's last repeat it.
        padded = np.minimum(np.arange(self._free.max() + 1), self._free[:, None])
        self._caps = np.array([ladder.caps[own] for ladder, own in zip(ladders, padded, strict=True)])
        self._items = np.array([ladder.items[own] for ladder, own in zip(ladders, padded, strict=True)])
        self._rungs = np.column_stack(
            [ladder.rung_of_cell[own] for ladder, own in zip(ladders, cells_of_rows, strict=True)]
        )
        self.can_cover: Flags = self._caps[self._columns, self._rungs].sum(axis=1) < room

    def covers(self, condition: Indices) -> Flags:
        return np.asarray((self._rungs <= condition).all(axis=1))

    def best(
        self, rows: Indices, weights: Floats, most_items: float, attempts: int, rng: np.random.Generator
    ) -> Indices | None:
        """The condition found that covers most of these rows, each of which some condition can cover."""
        rungs = self._rungs[rows]
        best = None
        best_weight = 0.0
        for attempt in range(attempts):
            if best is not None and attempt % 6:
                is_raised = rng.random(len(best)) < 0.3
                start = np.where(
                    is_raised, np.maximum(best, rungs[rng.integers(len(rungs), size=3)].max(axis=0)), best
                )
                start = np.where(rng.random(len(best)) < 0.1, self._free, start)
            else:
                start = self._free
            condition = self._lowered(start.copy(), rungs, weights, most_items, rng)
            if condition is None:
                deepest = np.argsort(self._caps[self._columns, rungs].sum(axis=1))[attempt % len(rungs)]
                condition = self._around(rungs[deepest].copy(), most_items)
            if condition is None:
                continue
            condition = self._raised(condition, rungs, weights, most_items)
            if (weight := float(weights @ (rungs <= condition).all(axis=1))) > best_weight:
                best = condition
                best_weight = weight
        return best

    def _mass_by_rung(self, places: Indices, weights: Floats) -> Floats:
        """By column and rung, the weight at that rung or below. A place is a column's start plus a rung."""
        return np.asarray(
            np.bincount(places, weights, self._caps.size).reshape(self._caps.shape).cumsum(axis=1)
        )

    def _added_items(self, condition: Indices) -> tuple[Indices, int]:
        own = self._items[self._columns, condition]
        return self._items - own[:, None], int(own.sum())

    def _lowered(
        self, condition: Indices, rungs: Indices, weights: Floats, most_items: float, rng: np.random.Generator
    ) -> Indices | None:
        """Lower caps until they fit. None if the items or the rows run out."""
        condition -= np.isinf(self._caps[self._columns, condition]) & (condition > 0)
        item_cost = 10 ** rng.uniform(-3, -1)
        while True:
            is_inside = (rungs <= condition).all(axis=1)
            rungs = rungs[is_inside]
            weights = weights[is_inside]
            caps = self._caps[self._columns, condition]
            added, items = self._added_items(condition)
            if items > most_items or not len(rungs) or not np.isfinite(caps).all():
                return None
            if caps.sum() < self._room:
                return condition
            places = rungs + self._columns * self._caps.shape[1]
            kept = self._mass_by_rung(places.ravel(), weights.repeat(len(caps))) / weights.sum()
            saved = (caps[:, None] - self._caps).clip(0, caps.sum() - self._room + 1e-9)
            cost = -np.log(kept.clip(1e-300)) + item_cost * added.clip(0) + 1e-3
            scores = (
                saved
                / cost
                * (kept > 0)
                * (items + added <= most_items)
                * rng.uniform(1, 1.5, (len(caps), 1))
            )
            if scores.max() <= 0:
                return None
            column, rung = np.unravel_index(scores.argmax(), scores.shape)
            condition[column] = rung

    def _around(self, condition: Indices, most_items: float) -> Indices | None:
        """From one row's own rungs, free the columns that cost least, until the items are few enough."""
        extra = self._caps[self._columns, self._free] - self._caps[self._columns, condition]
        for column in np.argsort(extra):
            if self._added_items(condition)[1] <= most_items:
                break
            condition[column] = self._free[column]
        return condition if self._caps[self._columns, condition].sum() < self._room else None

    def _raised(self, condition: Indices, rungs: Indices, weights: Floats, most_items: float) -> Indices:
        """Raise caps for as long as they fit and that admits rows, or saves an item."""
        while True:
            is_blocked = rungs > condition
            rows = np.flatnonzero(is_blocked.sum(axis=1) == 1)
            blockers = is_blocked[rows].argmax(axis=1)
            gained = self._mass_by_rung(blockers * self._caps.shape[1] + rungs[rows, blockers], weights[rows])
            caps = self._caps[self._columns, condition]
            spent = self._caps - caps[:, None]
            added, items = self._added_items(condition)
            fits = (spent > 0) & (spent < self._room - caps.sum()) & (items + added <= most_items)
            scores = np.where(fits, (gained - 1e-9 * added) / np.where(fits, spent, 1), 0)
            if scores.max() <= 0:
                return condition
            column, rung = np.unravel_index(scores.argmax(), scores.shape)
            condition[column] = min(rung, self._free[column])


class LinearCover:
    """A search for a few proved conditions that together cover most rows."""

    def __init__(
        self,
        model: LinearForm,
        obligation: Obligation,
        rows: pl.DataFrame,
        weights: Floats,
        is_inside: Flags,
        context: RunContext,
    ) -> None:
        self._model = model
        self._obligation = obligation
        self._weights = weights
        self._is_inside = is_inside
        self._context = context
        self._rng = np.random.default_rng(context.seed)
        terms = [term for term in model.terms if term.axis.name not in obligation.changed]
        # A row outside the domain stands on the values of one inside it, and is never counted.
        rows = rows[np.where(is_inside, np.arange(rows.height), is_inside.argmax())]
        self._numbers = [
            numbered(term.axis, rows.get_column(term.axis.name)) for term in terms if is_inside.any()
        ]
        self._classes = [self._for_class(terms, side) for side in (0, 1)] if self._numbers else []

    def _for_class(self, terms: list[Term], side: int) -> _OneClass:
        model = self._model
        first, second = self._obligation.windows
        room = (model.offset - second.up_to if side else first.above - model.offset) - 4 * model.slack
        for term in (term for term in model.terms if term not in terms):
            room -= self._ladder(term, np.zeros(0), side).caps[-1]
        ladders = []
        cells_of_rows = []
        for term, numbers in zip(terms, self._numbers, strict=True):
            known = numbers[~np.isnan(numbers)]
            cuts = np.unique(known)
            if len(cuts) > _MOST_CUTS:
                levels = np.linspace(0, 1, _MOST_CUTS)
                cuts = np.concatenate([np.quantile(own, levels, method="nearest") for own in (known, cuts)])
            ladders.append(self._ladder(term, cuts, side))
            cells_of_rows.append(np.searchsorted(ladders[-1].cells.highs, numbers))
        return _OneClass(ladders, np.array(cells_of_rows), room)

    def _ladder(self, term: Term, cuts: Floats, side: int) -> _Ladder:
        axis = term.axis
        assumptions = [
            own
            for own in self._obligation.assumptions
            if sx.columns_read(own) == [axis.name] and is_plain_test(own, axis)
        ]
        cells = TermRanges.of(
            term, np.concatenate([cuts, np.nextafter(cuts, -np.inf), cuts_for(assumptions, axis.name)])
        )
        is_missing = np.isnan(cells.highs) if axis.values is None else axis.values.is_null().to_numpy()
        is_possible = np.all(
            [np.ones(len(cells), bool), *(meeting(own, axis, cells.highs) for own in assumptions)], axis=0
        )
        return _Ladder.of(cells, is_possible, is_missing, side)

    def extend(
        self,
        conditions: list[Condition],
        top: int,
        most_items: float,
        effort: float,
        accept: Accept,
    ) -> None:
        """Add to `conditions` until there are `top`; then learn each new one again beside the others."""
        first = len(conditions)
        attempts = math.ceil(_ATTEMPTS * effort)
        while len(conditions) < top:
            self._context.progress(f"proving condition {len(conditions) + 1} of {top}")
            found = self._best_beside(conditions, most_items, attempts)
            if found is None or not accept(found):
                break
            conditions.append(found)
        for index in range(first, len(conditions)):
            others = conditions[:index] + conditions[index + 1 :]
            found = self._best_beside(others, most_items, attempts)
            open_weights = self._weights * self._open(others)
            if (
                found
                and open_weights @ found.covers > open_weights @ conditions[index].covers
                and accept(found)
            ):
                conditions[index] = found

    def _open(self, conditions: list[Condition]) -> Flags:
        return np.asarray(
            self._is_inside & (self._weights > 0) & ~np.any([own.covers for own in conditions], axis=0)
        )

    def _best_beside(self, conditions: list[Condition], most_items: float, attempts: int) -> Condition | None:
        is_open = self._open(conditions)
        candidates = []
        for search in self._classes:
            rows = self._rng.permutation(np.flatnonzero(is_open & search.can_cover))[:_MOST_ROWS]
            if len(rows) and self._context.seconds_left:
                rungs = search.best(rows, self._weights[rows], most_items, attempts, self._rng)
                if rungs is not None:
                    candidates.append((search.covers(rungs) & self._is_inside, search, rungs))
        if not candidates:
            return None
        covers, search, rungs = max(candidates, key=lambda own: self._weights @ (own[0] & is_open))
        columns = zip(search.ladders, rungs, self._numbers, strict=True)
        formula = sx.all_of(
            test for ladder, rung, numbers in columns for test in ladder.tests(rung, numbers[covers])
        )
        obligation = self._obligation.within(formula)
        proof = LinearSearch(self._model, obligation, self._context.untimed()).decide(_PROOF_BOXES).proof
        return None if proof is None else Condition(formula, covers, proof)
