"""The searches that need no network: greedy and random."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from fairlogic.learning.search.rule_space import Clause, Options, RuleSpace, Scored, canonical
from fairlogic.learning.search.state import Search
from fairlogic.runtime.arrays import Floats, Indices


def seed_greedily(search: Search, width: int = 1) -> None:
    """Find a first list by forward selection, on the relaxed problem."""
    space = search.space
    search.move_to(space.relaxed())
    try:
        _grow(search, search.best, width)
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
                others = [other for other in search.best.clauses if other != clause]
                _grow(search, search.score(others), width)
            _grow(search, search.score(search.best.clauses), width)
        _grow(search, search.score(()), width)


def search_randomly(search: Search, rng: np.random.Generator) -> None:
    """The actor-critic's episodes, with every valid action equally likely."""

    def choose(_base: Scored, partial: Clause, options: Options) -> int | None:
        if not len(options.actions):
            return None
        if len(partial) > 1 and rng.random() < 0.5:
            return None
        return int(rng.integers(len(options.actions)))

    while True:
        search.episode(choose, rng)


def without_weakest(space: RuleSpace, scored: Scored) -> Scored:
    """The best of the lists that have one clause fewer."""
    shorter = (tuple(clause for clause in scored.clauses if clause != gone) for gone in scored.clauses)
    return max(map(space.score, shorter), key=lambda other: other.reward)


def prune(space: RuleSpace, scored: Scored) -> Scored:
    """Drop clauses while that does not lower the reward."""
    while scored.clauses:
        shorter = without_weakest(space, scored)
        if shorter.reward < scored.reward:
            break
        scored = shorter
    return scored


def _grow(search: Search, base: Scored, width: int) -> None:
    """Add the best clause of a beam, for as long as that raises the reward."""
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
        gains_of: dict[Clause, tuple[float, ...]] = {}
        for partial in beam:
            options = space.options(base, partial)
            for index in _largest(options.gains, width).ravel():
                (longer,) = canonical([(*partial, int(options.actions[index]))])
                gains_of[longer] = tuple(options.gains[index])
        clauses = list(gains_of)
        gains = np.array(list(gains_of.values())).reshape(-1, 2)
        beam = [clauses[index] for index in np.unique(_largest(gains, width))]
        yield from beam


def _largest(gains: Floats, width: int) -> Indices:
    """For each column, the rows of its `width` largest gains."""
    return np.argsort(-gains, axis=0, kind="stable")[:width]
