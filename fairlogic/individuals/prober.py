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
_TOLERATED_SHARE = 0.01
_TOLERATED = 3
# Once so many pairs have all recurred, only one in so many is asked again.
_ENOUGH_RECURRED = 500
_SPOT_CHECK = 50


class LimitReached(Exception):
    """A limit of the search is reached."""


@dataclass(frozen=True)
class SearchLimits:
    """When a search stops: after so many queries or finds, or when the context's time is up."""

    queries: float = math.inf
    finds: float = math.inf
    context: RunContext = field(default_factory=RunContext)


@dataclass(frozen=True)
class Tuning:
    """The settings of the papers' methods."""

    # How far one step of Aequitas moves the chance of a direction, and that of a column.
    direction_offset: float = 0.001
    column_offset: float = 0.001
    # MAFT's h, in steps of a column.
    gradient_step: float = 1.0


@dataclass(frozen=True, eq=False)
class ProbeAnswers:
    """For each point: its answer with each alternative tried, and those with the lowest and highest."""

    answers: Floats
    ends: Indices
    is_found: Flags


class Prober:
    """Asks the model on behalf of one search, and keeps its finds.

    A find is an input whose answer changes with its `sensitive` columns alone. Of the `others`, those
    that can take more than one value are `movable`.
    """

    def __init__(
        self, question: Question, limits: SearchLimits, rng: np.random.Generator, tuning: Tuning | None = None
    ) -> None:
        self.tuning = tuning or Tuning()
        self.question = question
        self.space = question.space
        self.limits = limits
        self.rng = rng
        self.sensitive = question.columns
        self.alternatives = question.alternatives.points
        self._width = len(self.space.names)
        self.others = [column for column in range(self._width) if column not in self.sensitive]
        self.movable = np.array([column for column in self.others if self.space.width[column]], np.int64)
        self.pairs_found = PairStore(self._width + len(self.sensitive))
        self.queries = self.verifications = self.unconfirmed = self._pending_count = self._random_count = 0
        self._seen_finds = self.new_filter()
        self._pending: list[Points] = []

    def new_filter(self) -> Seen:
        """An empty filter of inputs, which ignores their sensitive columns."""
        return Seen(self.others, self._width)

    def with_alternative(self, points: Points, alternative: Indices) -> Points:
        """The points, each with the sensitive values of its alternative."""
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
        """The model's answer for each point: NaN outside the domain, or past the limit on queries."""
        queries_left = self.limits.queries - self.queries
        is_full = self.pairs_found.count + self._pending_count >= self.limits.finds
        if queries_left < 1 or is_full or (self.queries and not self.limits.context.seconds_left):
            raise LimitReached
        self.limits.context.progress(
            f"searching: {self.pairs_found.count:,} found in {self.queries:,} queries"
        )
        if len(points) and queries_left >= len(points) and not self.space.domain.constraints:
            self.queries += len(points)
            return self.question.ask(self.space.frame(points), for_scores)
        allowed = np.flatnonzero(self.space.allows(points))[: int(min(queries_left, len(points)))]
        answers = np.full(len(points), np.nan)
        if len(allowed):
            answers[allowed] = self.question.ask(self.space.frame(points[allowed]), for_scores)
        self.queries += len(allowed)
        return answers

    def probe(self, points: Points, tried: Indices) -> ProbeAnswers:
        """Ask each point with its row of `tried` alternatives, and keep the new finds."""
        inputs = self.with_alternative(np.repeat(points, tried.shape[1], axis=0), tried.ravel())
        answers = self.ask(inputs, for_scores=self.question.by is not None).reshape(tried.shape)
        is_absent = np.isnan(answers)
        rows = np.arange(len(points))
        low = np.where(is_absent, np.inf, answers).argmin(1)
        high = np.where(is_absent, -np.inf, answers).argmax(1)
        is_found = self.question.change.counts(answers[rows, low], answers[rows, high])
        ends = np.column_stack([tried[rows, low], tried[rows, high]])
        self._note_finds(points[is_found], ends[is_found])
        return ProbeAnswers(answers=answers, ends=ends, is_found=is_found)

    def probe_in_turn(self, points: Points, ends: Indices, first: int) -> tuple[Flags, Flags]:
        """Ask each point with one of its two `ends`, and with the other only if it can still be a find.

        Gives which points are finds, and which gave the answer that their first end should.
        """
        is_as_before = self.ask(self.with_alternative(points, ends[:, first]), for_scores=False) == first
        others = self.with_alternative(points[is_as_before], ends[is_as_before, 1 - first])
        is_found = is_as_before.copy()
        is_found[is_as_before] = (
            self.ask(others, for_scores=False) if len(others) else others[:, 0]
        ) == 1 - first
        self._note_finds(points[is_found], ends[is_found])
        return is_found, is_as_before

    def _note_finds(self, points: Points, ends: Indices) -> None:
        if len(points):
            self._queue_new_finds(points, ends)
        enough = _VERIFIED_TOGETHER if self.pairs_found.count else _ENOUGH_RECURRED
        if self._pending_count >= min(enough, self._finds_left):
            self.verify()

    def _queue_new_finds(self, points: Points, ends: Indices) -> None:
        is_new = self._seen_finds.add(points)
        if is_new.any():
            inputs = self.with_alternative(points[is_new], ends[is_new, 0])
            self._pending.append(np.hstack([inputs, self.alternatives[ends[is_new, 1]]]))
            self._pending_count += len(inputs)

    @property
    def _finds_left(self) -> float:
        return self.limits.finds - self.pairs_found.count

    def verify(self) -> None:
        """Ask the waiting pairs again, in another batch: all, or some if the model has never varied."""
        if not self._pending:
            return
        pairs = np.vstack(self._pending)[: int(min(self._pending_count, self._finds_left))]
        is_trusted = self.pairs_found.count >= _ENOUGH_RECURRED and not self.unconfirmed
        if is_trusted and self._recur(pairs[::_SPOT_CHECK]).all():
            is_confirmed = np.ones(len(pairs), bool)
        else:
            if is_trusted:
                # The model has varied after all, so the finds that were taken on trust are asked again too.
                pairs = np.vstack([*self.pairs_found.chunks(), pairs])
                self.pairs_found = PairStore(pairs.shape[1])
            is_confirmed = self._recur(pairs)
        self._pending = []
        self._pending_count = 0
        self.pairs_found.add(pairs[is_confirmed])
        self.unconfirmed += int((~is_confirmed).sum())
        if not is_confirmed.all():
            # The same batch gets the same last digits, so whatever changes now is random.
            self._random_count += int((self._recur(pairs) != is_confirmed).sum())
        if self._random_count > _TOLERATED or self.unconfirmed > max(
            _TOLERATED, _TOLERATED_SHARE * self.pairs_found.count
        ):
            raise unsteady(self.unconfirmed, self.verifications // 2)

    def _recur(self, pairs: Points) -> Flags:
        both = np.tile(pairs[:, : self._width], (2, 1))
        both[len(pairs) :, self.sensitive] = pairs[:, self._width :]
        self.verifications += len(both)
        return self.question.change.counts(*self.question.answers(self.space.frame(both)).reshape(2, -1))

    def moved(self, points: Points, columns: Indices, directions: Indices | Floats) -> Points:
        """Each point one step along its column. At an end of the range it turns back."""
        space = self.space
        rows = np.arange(len(points))
        moved = points.copy()
        values = points[rows, columns]
        steps = directions * space.step[columns]
        is_outside = (values + steps < space.low[columns]) | (values + steps > space.high[columns])
        moved[rows, columns] = values + np.where(is_outside, -steps, steps)
        return moved if space.is_whole.all() else space.tidied(moved)

    def walker_count(self, queries_each: float, most: int = 5000) -> int:
        """How many walkers the limits leave room for, if each takes so many queries."""
        queries_left = min(self.limits.queries, 50 * self.limits.finds + 5000)
        return int(np.clip(queries_left / queries_each, 1, min(most, 1 + 400_000 // self._width)))
