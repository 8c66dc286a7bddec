"""A search's one way to the model. It counts the queries, stops at the limits, and verifies each find."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from fairlogic.data.inputs import Points
from fairlogic.individuals.pair_store import PairStore, Seen
from fairlogic.individuals.questions import Question, unsteady
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext

# The most alternatives that a search asks one input with.
MOST_TRIED = 128
_VERIFIED_TOGETHER = 5000
# A network's last digit can depend on its batch, so a rare pair on the edge does not recur.
_TOLERATED_SHARE, _TOLERATED = 0.01, 3


class Spent(Exception):
    """A limit of the search is reached."""


@dataclass(frozen=True)
class Limits:
    queries: float = math.inf
    finds: float = math.inf
    context: RunContext = field(default_factory=RunContext)


@dataclass(frozen=True, eq=False)
class Probed:
    """For each point: its answer with each alternative tried, and those with the lowest and highest."""

    answers: Floats
    ends: Indices
    is_found: Flags


class Prober:
    def __init__(self, question: Question, limits: Limits, rng: np.random.Generator) -> None:
        self.question, self.space, self.limits, self.rng = question, question.space, limits, rng
        self.sensitive, self.alternatives = question.columns, question.alternatives.points
        self._width = len(self.space.names)
        self.others = [column for column in range(self._width) if column not in self.sensitive]
        self.movable = np.array([column for column in self.others if self.space.width[column]], np.int64)
        self.pairs_found = PairStore(self._width + len(self.sensitive))
        self.queries = self.verifications = self.unconfirmed = self._waiting = 0
        self._found = self.new_filter()
        self._pending: list[Points] = []

    def new_filter(self) -> Seen:
        return Seen(self.others, self._width)

    def with_alternative(self, points: Points, alternative: Indices) -> Points:
        changed = points.copy()
        changed[:, self.sensitive] = self.alternatives[alternative]
        return changed

    def some_alternatives(self, count: int, most: int) -> Indices:
        """For each point: all alternatives or, if there are over `most`, two extremes and others."""
        total = len(self.alternatives)
        if total <= most:
            return np.broadcast_to(np.arange(total), (count, total))
        chosen = self.rng.integers(total, size=(count, most))
        chosen[:, :2] = 0, 1
        return chosen

    def ask(self, points: Points, for_scores: bool) -> Floats:
        """NaN for a point outside the domain, or past the limit on queries."""
        room = self.limits.queries - self.queries
        is_full = self.pairs_found.count + self._waiting >= self.limits.finds
        if room < 1 or is_full or (self.queries and not self.limits.context.seconds_left):
            raise Spent
        self.limits.context.progress(
            f"searching: {self.pairs_found.count:,} found in {self.queries:,} queries"
        )
        if len(points) and room >= len(points) and not self.space.domain.constraints:
            self.queries += len(points)
            return self.question.ask(self.space.frame(points), for_scores)
        asked = np.flatnonzero(self.space.allows(points))[: int(min(room, len(points)))]
        answers = np.full(len(points), np.nan)
        if len(asked):
            answers[asked] = self.question.ask(self.space.frame(points[asked]), for_scores)
        self.queries += len(asked)
        return answers

    def probe(self, points: Points, tried: Indices) -> Probed:
        """Ask each point with its row of `tried` alternatives, and keep the new finds."""
        asked = self.with_alternative(np.repeat(points, tried.shape[1], axis=0), tried.ravel())
        answers = self.ask(asked, self.question.by is not None).reshape(tried.shape)
        is_absent, rows = np.isnan(answers), np.arange(len(points))
        low, high = (
            np.where(is_absent, np.inf, answers).argmin(1),
            np.where(is_absent, -np.inf, answers).argmax(1),
        )
        is_found = self.question.differ(answers[rows, low], answers[rows, high])
        ends = np.column_stack([tried[rows, low], tried[rows, high]])
        found = np.flatnonzero(is_found)
        found = found[self._found.add(points[found])] if len(found) else found
        if len(found):
            pairs = np.hstack(
                [self.with_alternative(points[found], ends[found, 0]), self.alternatives[ends[found, 1]]]
            )
            self._pending.append(pairs)
            self._waiting += len(pairs)
        if self._waiting >= min(_VERIFIED_TOGETHER, self.limits.finds - self.pairs_found.count):
            self.verify()
        return Probed(answers, ends, is_found)

    def verify(self) -> None:
        """Ask the waiting pairs again, in another batch."""
        if not self._pending:
            return
        pairs = np.vstack(self._pending)[
            : int(min(self._waiting, self.limits.finds - self.pairs_found.count))
        ]
        both = np.tile(pairs[:, : self._width], (2, 1))
        both[len(pairs) :, self.sensitive] = pairs[:, self._width :]
        is_confirmed = self.question.differ(*self.question.answers(self.space.frame(both)).reshape(2, -1))
        self._pending, self._waiting = [], 0
        self.pairs_found.add(pairs[is_confirmed])
        self.verifications += len(both)
        self.unconfirmed += int((~is_confirmed).sum())
        if self.unconfirmed > max(_TOLERATED, _TOLERATED_SHARE * self.pairs_found.count):
            raise unsteady(self.unconfirmed, self.verifications // 2)

    def moved(self, points: Points, columns: Indices, directions: Indices | Floats) -> Points:
        """Each point one step along its column. At an end of the range it turns back."""
        space, rows, moved = self.space, np.arange(len(points)), points.copy()
        values, steps = points[rows, columns], directions * space.step[columns]
        is_outside = (values + steps < space.low[columns]) | (values + steps > space.high[columns])
        moved[rows, columns] = values + np.where(is_outside, -steps, steps)
        return moved if space.is_whole.all() else space.tidied(moved)

    def crowd(self, queries_each: float, most: int = 5000) -> int:
        """How many walkers the limits leave room for, if each takes so many queries."""
        room = min(self.limits.queries, 50 * self.limits.finds + 5000)
        return int(np.clip(room / queries_each, 1, min(most, 1 + 400_000 // self._width)))
