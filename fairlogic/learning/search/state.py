"""The state of a search, whatever its method: the lists that it has scored, and its budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from fairlogic.learning.search.rule_space import Clause, Clauses, Options, RuleSpace, Scored, canonical
from fairlogic.runtime.context import RunContext, SpentError
from fairlogic.runtime.interrupts import STOP_REQUEST

_EPISODES_PER_RUIN = 5
# How much worse a list may be, in points, and still be the one that the search goes on from.
_TOLERANCE = 0.005

# Given the list so far, the clause so far and its options: an index into them, or None to end.
Chooser = Callable[[Scored, Clause, Options], int | None]


@dataclass(frozen=True)
class _Ruin:
    """A good list with some clauses taken out, for episodes to rebuild."""

    kept: list[Clause]
    # The start of a clause that was only cut short, or nothing.
    partial: Clause
    removals: int


@dataclass
class Search:
    """The state of a search: every list scored so far, the best, and the budget. Threads share one."""

    space: RuleSpace
    most_evaluations: float
    # How many evaluations in a row may bring nothing better.
    patience: float
    context: RunContext
    evaluations: int = 0
    is_stopped: bool = False
    heeds_ctrl_c: bool = True
    seen: dict[Clauses, Scored] = field(default_factory=dict)
    # The number of the evaluation at which each list was first scored.
    found_at: dict[Clauses, int] = field(default_factory=dict)
    _tries: int = 0
    _ruin: _Ruin | None = None
    _improved_at: int = 0
    _lock: Lock = field(default_factory=Lock)

    def __post_init__(self) -> None:
        self.best = self.current = self.seen[()] = self.space.score(())

    def score(self, clauses: Sequence[Clause]) -> Scored:
        """Score a list, or recall its score. Raises `SpentError` when the budget is used."""
        key = canonical(clauses)
        self._tries += 1
        if self._is_spent():
            raise SpentError
        if key not in self.seen:
            scored = self.space.score(key)
            with self._lock:
                self.seen[key] = scored
                self.evaluations += 1
                self.found_at[key] = self.evaluations
                if scored.reward > self.best.reward:
                    self.best = scored
                    self._improved_at = self._tries
            self.report_progress()
        return self.seen[key]

    def _is_spent(self) -> bool:
        if self.is_stopped or self.evaluations >= self.most_evaluations:
            return True
        if self.heeds_ctrl_c and STOP_REQUEST.is_set():
            return True
        if self._tries - self._improved_at > 4 * self.patience:
            return True
        # A small space runs out of new lists before the evaluations are spent.
        return self._tries > 20 * self.most_evaluations or not self.context.seconds_left

    def report_progress(self) -> None:
        """Tell the user how far the search has come."""
        self.context.progress(
            f"searching: {self.evaluations:,} rule lists, best reward {self.best.reward:.2f}"
        )

    def move_to(self, space: RuleSpace) -> None:
        """Go on in another space, from the best list so far."""
        if space is not self.space:
            self.space = space
            self.best = self.current = space.score(self.best.clauses)
            self.seen = {self.best.clauses: self.best}

    def finalists(self, most: int) -> list[Scored]:
        """The best lists so far, best first."""
        return sorted(self.seen.values(), key=lambda scored: -scored.reward)[:most]

    def episode(self, choose: Chooser, rng: np.random.Generator) -> Scored:
        """Let `choose` rebuild a ruined list, and give the best list on the way."""
        # One ruin serves a few episodes, since scoring it costs too.
        if self._ruin is None or rng.random() < 1 / _EPISODES_PER_RUIN:
            self._ruin = self._draw_ruin(rng)
        ruin = self._ruin
        partial = ruin.partial
        best = scored = self.score(ruin.kept)
        additions = min(max(ruin.removals, 1), self.space.max_clauses - len(ruin.kept))
        for _ in range(additions):
            clause = self._complete(partial, scored, choose)
            if len(clause) < 2:
                break
            scored = self.score([*scored.clauses, clause])
            if scored.reward > best.reward:
                best = scored
            partial = ()
        # As in annealing, a slightly worse list is sometimes accepted.
        if best.reward >= self.current.reward + _TOLERANCE * math.log(1 - rng.random()):
            self.current = best
        return best

    def _draw_ruin(self, rng: np.random.Generator) -> _Ruin:
        kept = list(self.current.clauses)
        # A full list must lose a clause before it can gain one.
        fewest = len(kept) + 1 - self.space.max_clauses
        removals = max(rng.choice([0, 1, 2, 3], p=[0.1, 0.55, 0.25, 0.1]), fewest)
        partial: Clause = ()
        for _ in range(min(len(kept), removals)):
            head, *body = kept.pop(rng.integers(len(kept)))
            shuffled = rng.permutation(body).tolist()
            partial = (head, *shuffled[: rng.integers(len(body))])
        if rng.random() >= 0.4:
            partial = ()
        return _Ruin(kept=kept, partial=partial, removals=int(removals))

    def _complete(self, partial: Clause, base: Scored, choose: Chooser) -> Clause:
        """Add actions to a clause until `choose` ends it."""
        while True:
            options = self.space.options(base, partial)
            choice = choose(base, partial, options)
            if choice is None:
                return partial
            partial = (*partial, int(options.actions[choice]))
