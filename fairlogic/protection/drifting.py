"""Searches for a table on which a line of an old policy fails while the lines in its place pass.

Planted harm can miss the loss of a line, because another line notices that harm first. Here the table
drifts by random moves, each of which brings the old line nearer to failing and leaves its rivals passing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
import polars as pl

from fairlogic.evaluation.requirements import as_judged
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import tests_in
from fairlogic.language.lines import Line
from fairlogic.language.schema import column_keys
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.counting.needs import is_formula
from fairlogic.protection.keeping import is_kept, may_replace, sides_of, values_missed
from fairlogic.protection.outcome import Outcome, outcome_of
from fairlogic.protection.planting import Counts
from fairlogic.protection.stakes import Victims, is_about_row, keys_in, measures_in
from fairlogic.protection.testing import Subject, keys_of
from fairlogic.runtime.arrays import Flags, Floats

# How many tables are judged for each line.
_TABLES = 400
_MOVES = 16
_HALVINGS = 9
_GROWTH = 1000
_UNSEEN_ROWS = 500
# The share of the rows that count as the low or the high end of an amount.
_TAILS = (0.05, 0.25)


def uncovered(lost: Sequence[Line], groups: Sequence[Victims], old: Subject, new: Subject) -> Iterator[Line]:
    """The lost lines whose work neither the changed lines of their kind, nor any one new line, takes over.

    The whole new policy would be no fair rival: where many lines must pass, the search seldom gets far.
    The new `where` must read only columns that the old rows have.
    """
    if not lost:
        return
    lines = [line for line in new.lines if all(map(old.has, keys_in([line])))]
    grouping = keys_of(groups)
    keys = [*grouping, *keys_in([*lost, *lines]), *column_keys(old.where), *column_keys(new.where)]
    with_units = any(line.is_judged_by_chance for line in (*lost, *lines))
    counts = _with_unseen_rows(Counts.of(old.rows, dict.fromkeys(keys), {}, with_units))
    members = [counts.holds(group.formula) for group in groups]
    stood = {_claim(own) for own in old.lines if own not in lost}

    def subject_of(line: Line) -> set[str]:
        """The columns that it measures. A model's outputs count as one."""
        return {key for key in column_keys(line.measures[0]) if key in old.rows.sample.names} - {*grouping}

    def search(line: Line, rivals: Sequence[Line]) -> _Search:
        (judged,) = as_judged([line], old.loaded)
        return _Search(judged, as_judged(rivals, new.loaded), counts, members, old, new)

    def is_covered(side: Line) -> bool:
        # A line that names today's values would do the work here, and leave a new value to looser lines.
        general = (own for own in lines if values_missed([own], side, old).isdisjoint(keys_in([own])))
        able = [own for own in general if may_replace(own, side)]
        akin = [own for own in able if subject_of(own) == subject_of(side) and _claim(own) not in stood]
        successors = filter(None, [akin, *([own] for own in able if own not in akin)])
        searches = (search(side, own) for own in successors if not values_missed(own, side, old))
        # Of a line that no table has failed, nothing shows that others do its work.
        return any(not own.finds_escape() and own.has_failed for own in searches)

    for line in lost:
        old.loaded.context.progress("comparing on other tables")
        if not all(is_kept(side, old, new) or is_covered(side) for side in sides_of(line)):
            yield line


def _with_unseen_rows(counts: Counts) -> Counts:
    """The counts, with a count of 0 for rows whose cells come from different real rows."""
    columns = [name for name in counts.frame.columns if name in counts.sample.names]
    drawn = counts.frame.sample(_UNSEEN_ROWS, with_replacement=True, seed=0)
    mixed = drawn.with_columns(pl.col(name).shuffle(seed) for seed, name in enumerate(columns))
    frame = pl.concat([counts.frame, mixed.unique(maintain_order=True)])
    return replace(
        counts, frame=frame, repeats=np.pad(counts.repeats, (0, frame.height - len(counts.repeats)))
    )


def _claim(line: Line) -> tuple[object, ...]:
    return line.parts, line.bounds


@dataclass(frozen=True)
class _Table:
    """How many rows each distinct row stands for, and the factors by which its amounts have moved."""

    repeats: Floats
    factors: Mapping[str, Floats]

    def towards(self, other: _Table, share: float) -> _Table:
        factors = {key: own + share * (other.factors[key] - own) for key, own in self.factors.items()}
        return _Table(self.repeats + share * (other.repeats - self.repeats), factors)


@dataclass(eq=False)
class _Search:
    """A search for one old `line`, against the new policy's `rivals`. `members` has each group's rows."""

    line: Line
    rivals: Sequence[Line]
    counts: Counts
    members: Sequence[Flags]
    old: Subject
    new: Subject
    judged: int = 0
    has_failed: bool = False

    def finds_escape(self) -> bool:
        """Whether the old line fails alone on some table. Each climb has one group in its sights."""
        if not self.members or self._old_outcome(self._start).failed:
            return False
        places = cycle(self._random.permutation(len(self.members)))
        is_slow = any(line.period or line.is_searched for line in (self.line, *self.rivals))
        while self.judged < (_TABLES // 4 if is_slow else _TABLES):
            if self._climbs_out(self.members[next(places)]):
                return True
        return False

    def _climbs_out(self, group: Flags) -> bool:
        table = self._start
        height = self._old_outcome(table).worst
        has_tried_edge = False
        for _ in range(_MOVES):
            moved = self._moved(table, group)
            for share in (1, 1 / 3):
                candidate = table.towards(moved, share)
                outcome = self._old_outcome(candidate)
                if not outcome.failed and outcome.worst < height:
                    break
                if self._passes_new(candidate):
                    if outcome.failed:
                        return True
                    table, height = candidate, outcome.worst
                    break
                if outcome.failed and not has_tried_edge:
                    has_tried_edge = True
                    if self._escapes_at_edge(candidate, table, group):
                        return True
        return False

    def _escapes_at_edge(self, failing: _Table, passing: _Table, group: Flags) -> bool:
        """Both policies fail. A looser bound shows where the old line only just does, and so does an `if`."""
        ends = [passing]
        if any(line.condition or line.excuse for line in self.rivals):
            # The group may be left out for its number or for its share, so both shrink in turn.
            for factors in (~group, 0, np.where(group, 1, _GROWTH)):
                ends.append(replace(failing, repeats=failing.repeats * factors))
        for end in ends:
            near, far = failing, end
            for _ in range(_HALVINGS):
                middle = near.towards(far, 1 / 2)
                near, far = (middle, far) if self._old_outcome(middle).failed else (near, middle)
            if self._passes_new(near):
                return True
        return False

    # Moves

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.old.loaded.context.seed)

    @cached_property
    def _amounts(self) -> dict[str, Floats]:
        """The columns of the pay or the scores that the line reads."""
        keys = {key for own in self.old.stakes if not own.is_decision for key in column_keys(own.value)}
        columns = (self.counts.frame[key] for key in sorted(keys & set(keys_in([self.line]))))
        return {
            own.name: own.cast(pl.Float64).to_numpy()
            for own in columns
            if own.dtype.is_numeric() and own.drop_nulls().n_unique() > 2
        }

    @cached_property
    def _start(self) -> _Table:
        repeats = self.counts.repeats.astype(np.float64)
        return _Table(repeats, {key: np.ones_like(repeats) for key in self._amounts})

    @cached_property
    def _splits(self) -> list[Flags]:
        """The ways in which the line tells rows apart: by its tests, and by the ends of its numbers."""
        sides = [side for measure in measures_in([self.line]) for side in (measure.of, measure.given)]
        tests = (test for side in sides if is_formula(side) for test in tests_in(side))
        plain = (settled(test, self.old.rows) for test in dict.fromkeys(tests) if not sx.free_groups(test))
        splits = [self.counts.holds(test) for test in plain if is_about_row(test)]
        for key in dict.fromkeys(key for side in sides if not is_formula(side) for key in column_keys(side)):
            ranks = self.counts.frame[key].rank().fill_null(0).to_numpy() / self.counts.frame.height
            splits += [own for tail in _TAILS for own in (ranks <= tail, ranks > 1 - tail)]
        return splits

    def _moved(self, table: _Table, group: Flags) -> _Table:
        """The table, once some rows have gone, given way to others, or changed their amounts."""
        random = self._random
        rows = [group, group, ~group, np.ones_like(group)][random.integers(4)]
        others = np.zeros_like(group)
        for place in random.permutation(len(self._splits))[: random.integers(1, 3)]:
            split = self._splits[place] ^ (random.random() < 1 / 2)
            rows, others = rows & split, rows & ~split
        factor = random.uniform(0.05, 0.9)
        if self._amounts and random.random() < 2 / 3:
            key = str(random.choice(list(self._amounts)))
            # A probability must stay one.
            is_raised = random.random() < 1 / 2 and np.nanmax(self._amounts[key]) > 1
            factors = table.factors[key] * np.where(rows, 1 / factor if is_raised else factor, 1)
            return replace(table, factors={**table.factors, key: factors})
        taken = table.repeats * rows * (1 - factor)
        takers = (table.repeats if table.repeats @ others else 1) * others * (random.random() < 2 / 3)
        given = takers * taken.sum() / takers.sum() if takers.any() else 0
        return replace(table, repeats=table.repeats - taken + given)

    # Judging

    def _old_outcome(self, table: _Table) -> Outcome:
        outcome = self._outcome(table, [self.line], self.old)
        self.has_failed |= bool(outcome.failed)
        return outcome

    @cached_property
    def _is_new_decided(self) -> bool:
        return self._outcome(self._start, self.rivals, self.new).is_pass

    def _passes_new(self, table: _Table) -> bool:
        outcome = self._outcome(table, self.rivals, self.new)
        return outcome.is_pass if self._is_new_decided else not outcome.failed

    def _outcome(self, table: _Table, lines: Sequence[Line], subject: Subject) -> Outcome:
        self.judged += 1
        amounts = (
            pl.Series(key, own * table.factors[key], nan_to_null=True) for key, own in self._amounts.items()
        )
        counts = replace(self.counts, frame=self.counts.frame.with_columns(amounts))
        repeats = np.diff(np.rint(np.cumsum(table.repeats)), prepend=0).astype(np.int64)
        for where in {self.old.where, subject.where} - {sx.TRUE}:
            repeats = repeats * counts.holds(where)
        if not repeats.any():
            return Outcome(failed=(), excesses={}, is_pass=False, is_settled=False)
        counts = replace(counts, frame=counts.frame.filter(repeats > 0), repeats=repeats[repeats > 0])
        return outcome_of(lines, counts.rows(), subject.loaded, subject.loaded.outcomes)
