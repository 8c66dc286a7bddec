"""Searches one head's clauses: by the actor-critic, at random, greedily or by hill-climbing."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np

from fairlogic.learning.clauses import actor_critic
from fairlogic.learning.clauses.actor_critic import Agent
from fairlogic.learning.clauses.grammar import Grammar
from fairlogic.learning.clauses.joins import (
    CLAUSES,
    REPEATS,
    VISITS,
    Examples,
    Facts,
    Groundings,
    Join,
    Ledger,
    score_all,
)
from fairlogic.learning.settings import ACTOR_CRITIC, MOST_LITERALS
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST

# A body, as the numbers of its atoms in a grammar.
Body = tuple[int, ...]

# A budget counts clauses. One whose join visits more facts than this counts for more, and a repeat for less.
_USUAL_VISITS = 4000
_REPEAT = 0.25
_EPISODES_PER_LOOK = 200
# A search has run out of clauses when it has met so many repeats for each new one.
_MOST_REPEATS = 10
_FORGOTTEN_PER_LOOK = 0.02
_FORGOTTEN_PER_ROUND = 0.5
_WALKS_PER_CLIMB = 2000


@dataclass(frozen=True)
class Finalist:
    """A body, and by how much its squared score beats what the luckiest body of its length would have."""

    body: Body
    evidence: float


class ClauseSearch:
    """The search for one head. Its agent keeps what it has learned from one round to the next."""

    def __init__(
        self, facts: Facts, grammar: Grammar, method: str, workers: int, rng: np.random.Generator
    ) -> None:
        self.grammar = grammar
        self.evaluated = 0
        self._facts = facts
        self._method = method
        self._workers = workers if method == ACTOR_CRITIC else 1
        self._rng = rng
        self._agent = Agent.of(grammar)

    def finalists(self, examples: Examples, budget: float, context: RunContext, most: int) -> list[Finalist]:
        """The best bodies for these errors, best first."""
        if not self.grammar.can_end[0, 1:].any() or not examples.wanting[-1]:
            return []
        self._agent.forget(_FORGOTTEN_PER_ROUND)
        share = budget / self._workers
        rounds = [
            _Round(self._facts, self.grammar, examples, self._agent, share, context, rng)
            for rng in self._rng.spawn(self._workers)
        ]
        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(_METHODS[self._method], rounds))
        clauses, scores = map(np.concatenate, zip(*(own.scored for own in rounds), strict=True))
        self.evaluated += len(scores)

        lengths = (clauses >= 0).sum(axis=1)
        rivals = np.cumsum(self.grammar.bodies())[lengths]
        evidence = np.where(scores > 0, scores**2 - 2 * np.log(rivals), -np.inf)
        best = (place for place in np.argsort(-evidence, kind="stable")[: 2 * most] if scores[place] > 0)
        bodies = {tuple(clauses[place, : lengths[place]].tolist()): float(evidence[place]) for place in best}
        return [Finalist(*pair) for pair in bodies.items()][:most]


class _Round:
    """One worker's search on one set of errors."""

    def __init__(
        self,
        facts: Facts,
        grammar: Grammar,
        examples: Examples,
        agent: Agent,
        budget: float,
        context: RunContext,
        rng: np.random.Generator,
    ) -> None:
        self._grammar = grammar
        self._ledger = Ledger.of(int(budget) + 20 * _EPISODES_PER_LOOK)
        self._join = Join(facts, grammar, examples, self._ledger, Groundings.of(examples))
        self._agent = agent
        self._budget = budget
        self._context = context
        self._rng = rng

    @property
    def scored(self) -> tuple[Indices, Floats]:
        """The whole clauses so far, with their scores."""
        done = self._ledger.counts[CLAUSES]
        clauses = self._ledger.clauses[:done]
        last = clauses[np.arange(done), (clauses >= 0).sum(axis=1) - 1]
        is_whole = self._grammar.can_end[self._grammar.next[last], 0]
        return clauses[is_whole], self._ledger.scores[:done][is_whole]

    def _goes_on(self) -> bool:
        clauses, visits, repeats = self._ledger.counts[[CLAUSES, VISITS, REPEATS]].tolist()
        is_exhausted = repeats > _MOST_REPEATS * (clauses + 20)
        is_spent = max(clauses, visits / _USUAL_VISITS) + _REPEAT * repeats >= self._budget
        is_late = STOP_REQUEST.is_set() or not self._context.seconds_left
        return not (is_exhausted or is_spent or (is_late and clauses))

    def _play(self, rate: float, episodes: int) -> None:
        actor_critic.play(self._join, self._agent, rate, episodes, int(self._rng.integers(2**31)))

    def _scores(self, clauses: Indices) -> Floats:
        scores = np.zeros(len(clauses))
        score_all(self._join, clauses, scores)
        return scores

    def by_actor_critic(self) -> None:
        """Learn from each episode."""
        self._walk(actor_critic.ACTOR_RATE)

    def at_random(self) -> None:
        """The same walks, with the learning switched off."""
        self._walk(0.0)

    def _walk(self, rate: float) -> None:
        while self._goes_on():
            self._play(rate, _EPISODES_PER_LOOK)
            self._agent.forget(_FORGOTTEN_PER_LOOK)

    def by_hill_climbing(self) -> None:
        """Climb from the best of some random walks, again and again."""
        ledger = self._ledger
        while self._goes_on():
            before = ledger.counts[CLAUSES]
            self._play(0.0, min(_WALKS_PER_CLIMB, 1 + int(self._budget / 4)))
            if len(scores := ledger.scores[before : ledger.counts[CLAUSES]]):
                self._climb(ledger.clauses[before + scores.argmax()], scores.max())

    def _climb(self, clause: Indices, score: float) -> None:
        """Replace one atom at a time by the best that has its variables, until none is better."""
        grammar = self._grammar
        length = int((clause >= 0).sum())
        idle = 0
        for turn in count():
            step = turn % length
            atoms = self._after(clause, step)
            atoms = atoms[grammar.next[atoms] == grammar.next[clause[step]]]
            others = np.tile(clause, (len(atoms), 1))
            others[:, step] = atoms
            scores = self._scores(others)
            idle += 1
            if scores.max() > score:
                clause, score, idle = others[scores.argmax()], scores.max(), 1
            if idle == length or not self._goes_on():
                return

    def greedily(self) -> None:
        """Lengthen the best bodies of each length, in a beam that widens."""
        grammar = self._grammar
        longest = grammar.can_end.shape[1] - 1
        for width in (2**power for power in count()):
            beam = np.full((1, MOST_LITERALS), -1)
            for step in range(longest):
                longer = [beam[:0]]
                scores = [np.zeros(0)]
                for clause in beam:
                    if not self._goes_on():
                        return
                    atoms = self._after(clause, step)
                    atoms = atoms[grammar.can_end[grammar.next[atoms], : longest - step].any(axis=1)]
                    longer.append(np.tile(clause, (len(atoms), 1)))
                    longer[-1][:, step] = atoms
                    scores.append(self._scores(longer[-1]))
                beam = np.concatenate(longer)[np.argsort(-np.concatenate(scores), kind="stable")[:width]]

    def _after(self, clause: Indices, step: int) -> Indices:
        """The atoms that may follow so many of a clause's."""
        return self._grammar.atoms_after(self._grammar.next[clause[step - 1]] if step else 0)


_METHODS: dict[str, Callable[[_Round], None]] = {
    ACTOR_CRITIC: _Round.by_actor_critic,
    "hill-climbing": _Round.by_hill_climbing,
    "greedy": _Round.greedily,
    "random": _Round.at_random,
}
