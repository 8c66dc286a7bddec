"""The record of a search, and the searches that need no network: greedy and random."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from threading import Lock

import numpy as np

from fairlogic.runtime.context import RunContext
from fairlogic.structure.rule_space import Clause, Clauses, Options, RuleSpace, Scored, canonical

_EPISODES_PER_RUIN = 5
# How much worse a list may be, in points, and still be the one that the search goes on from.
_TOLERANCE = 0.005

# Given the list so far, the clause so far and its options: an index into them, or None to end.
Chooser = Callable[[Scored, Clause, Options], int | None]


class SpentError(Exception):
    """The search has used its budget."""


@dataclass
class Search:
    """Counts evaluations, remembers each, and keeps the best. Workers share one."""

    space: RuleSpace
    most_evaluations: float
    # How many evaluations in a row may bring nothing better.
    patience: float
    context: RunContext
    evaluations: int = 0
    is_stopped: bool = False
    seen: dict[Clauses, Scored] = field(default_factory=dict)
    found_at: dict[Clauses, int] = field(default_factory=dict)
    _tries: int = 0
    _ruin: tuple[list[Clause], Clause, int] | None = None
    _improved_at: int = 0
    _lock: Lock = field(default_factory=Lock)

    def __post_init__(self) -> None:
        self.best = self.current = self.seen[()] = self.space.score(())

    def score(self, clauses: Sequence[Clause]) -> Scored:
        key = canonical(clauses)
        self._tries += 1
        # A small space runs out of new lists before the budget is spent.
        is_stale = (
            self._tries - self._improved_at > 4 * self.patience or self._tries > 20 * self.most_evaluations
        )
        if (
            self.is_stopped
            or is_stale
            or self.evaluations >= self.most_evaluations
            or not self.context.seconds_left
        ):
            raise SpentError
        if key not in self.seen:
            scored = self.space.score(key)
            with self._lock:
                self.seen[key], self.evaluations = scored, self.evaluations + 1
                self.found_at[key] = self.evaluations
                if scored.reward > self.best.reward:
                    self.best, self._improved_at = scored, self._tries
            self.context.progress(
                f"searching: {self.evaluations:,} rule lists, best reward {self.best.reward:.2f}"
            )
        return self.seen[key]

    def move_to(self, space: RuleSpace) -> None:
        """Go on in another space, from the best list so far."""
        if space is not self.space:
            self.space = space
            self.best = self.current = space.score(self.best.clauses)
            self.seen = {self.best.clauses: self.best}

    def finalists(self, most: int) -> list[Scored]:
        return sorted(self.seen.values(), key=lambda scored: -scored.reward)[:most]

    def _ruined(self, rng: np.random.Generator) -> tuple[list[Clause], Clause, int]:
        """A good list with some clauses taken out, one of them perhaps only cut short; and how many."""
        kept = list(self.current.clauses)
        partial: Clause = ()
        removals = max(
            rng.choice([0, 1, 2, 3], p=[0.1, 0.55, 0.25, 0.1]), len(kept) + 1 - self.space.max_clauses
        )
        for _ in range(min(len(kept), removals)):
            head, *body = kept.pop(rng.integers(len(kept)))
            partial = (head, *rng.permutation(body)[: rng.integers(len(body))].tolist())
        return kept, partial if rng.random() < 0.4 else (), int(removals)

    def episode(self, choose: Chooser, rng: np.random.Generator) -> Scored:
        """Let `choose` rebuild a ruined list. One ruin serves a few episodes, since scoring it costs too."""
        if self._ruin is None or rng.random() < 1 / _EPISODES_PER_RUIN:
            self._ruin = self._ruined(rng)
        kept, partial, removals = self._ruin
        found = scored = self.score(kept)
        for _ in range(min(max(removals, 1), self.space.max_clauses - len(kept))):
            while (
                choice := choose(scored, partial, options := self.space.options(scored, partial))
            ) is not None:
                partial = (*partial, int(options.actions[choice]))
            if len(partial) < 2:
                break
            scored, partial = self.score([*scored.clauses, partial]), ()
            found = scored if scored.reward > found.reward else found
        if found.reward >= self.current.reward + _TOLERANCE * math.log(1 - rng.random()):
            self.current = found
        return found


def seed_greedily(search: Search) -> None:
    """Forward selection, on the relaxed problem."""
    space = search.space
    search.move_to(space.relaxed())
    try:
        _grow(search, search.best, width=1)
    finally:
        search.move_to(space)
        search.current = search.best


def search_greedily(search: Search) -> None:
    """Replace each clause by the best of a beam, which widens when that stops helping."""
    for width in count(2):
        before = None
        while before is not search.best:
            before = search.best
            for clause in before.clauses:
                _grow(
                    search, search.score([other for other in search.best.clauses if other != clause]), width
                )
            _grow(search, search.score(search.best.clauses), width)
        _grow(search, search.score(()), width)


def search_randomly(search: Search, rng: np.random.Generator) -> None:
    """The actor-critic's episodes, with every valid action equally likely."""

    def choose(_base: Scored, partial: Clause, options: Options) -> int | None:
        ends = not len(options.actions) or (len(partial) > 1 and rng.random() < 0.5)
        return None if ends else int(rng.integers(len(options.actions)))

    while True:
        search.episode(choose, rng)


def without_weakest(space: RuleSpace, scored: Scored) -> Scored:
    smaller = (space.score(tuple(c for c in scored.clauses if c != gone)) for gone in scored.clauses)
    return max(smaller, key=lambda found: found.reward)


def pruned(space: RuleSpace, scored: Scored) -> Scored:
    """Drop clauses while that does not lower the reward."""
    while scored.clauses and (shorter := without_weakest(space, scored)).reward >= scored.reward:
        scored = shorter
    return scored


def _grow(search: Search, base: Scored, width: int) -> None:
    while len(base.clauses) < search.space.max_clauses:
        longer = [search.score([*base.clauses, clause]) for clause in _beam(search.space, base, width)]
        best = max(longer, key=lambda scored: scored.reward, default=base)
        if best.reward <= base.reward:
            return
        base = best


def _beam(space: RuleSpace, base: Scored, width: int) -> Iterator[Clause]:
    """At each length, the `width` clauses with the largest gain of either kind."""
    beam: list[Clause] = [(int(head),) for head in space.options(base, ()).actions]
    while beam:
        found: dict[Clause, tuple[float, ...]] = {}
        for partial in beam:
            options = space.options(base, partial)
            for index in np.argsort(-options.gains, axis=0, kind="stable")[:width].ravel():
                found[canonical([(*partial, int(options.actions[index]))])[0]] = tuple(options.gains[index])
        clauses, gains = list(found), np.array(list(found.values())).reshape(-1, 2)
        beam = [clauses[index] for index in np.unique(np.argsort(-gains, axis=0, kind="stable")[:width])]
        yield from beam
