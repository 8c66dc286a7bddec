"""The advantage actor-critic, compiled. It learns which atoms make good clauses from the near misses.

An episode draws a length and an example that wants a higher value, and then walks the facts from it. At each
step it chooses a shape, and then one of that shape's atoms that are true there. Their logits are

    prior[shape] + by_shape[length, step, shape]
    by_symbol[symbol] + by_step[length, step, symbol] + by_previous[previous symbol, symbol]

A new clause earns clip(z - 3, 0, 3), where z is its score standardised against the recent ones. With a lower
bar the actor settles on lucky clauses. A repeat earns -0.05. The critic expects that reward from the length,
the step and the previous symbol. Workers update the same tables without waiting for one another.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fairlogic.learning.clauses.grammar import Grammar
from fairlogic.learning.clauses.joins import REPEATS, Examples, Facts, Join, score
from fairlogic.learning.settings import MOST_LITERALS
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.compiling import (
    compiled_inline,
    compiled_inner,
    compiled_with_arrays,
)

ACTOR_RATE = 0.5
_CRITIC_RATE = 0.1
_EXPLORING = 0.05
_REPEAT_REWARD = -0.05
_BAR = 3.0
_MOST_REWARD = 3.0
# How quickly the mean and the variance of the recent scores follow the new ones.
_RECENCY = 0.01
# There are far more long clauses than short ones.
_LOGIT_PER_ATOM = 1.0


class Agent(NamedTuple):
    """The actor's logits, the critic's values, and the mean and variance of the recent scores."""

    by_length: Floats
    by_symbol: Floats
    by_step: Floats
    by_previous: Floats
    by_shape: Floats
    values: Floats
    recent: Floats

    @staticmethod
    def of(grammar: Grammar) -> Agent:
        """An agent that has learned nothing. The last symbol stands before the first atom."""
        symbols = grammar.symbol.max(initial=0) + 2
        steps = (MOST_LITERALS + 1, MOST_LITERALS)
        return Agent(
            by_length=np.zeros(MOST_LITERALS + 1),
            by_symbol=np.zeros(symbols),
            by_step=np.zeros((*steps, symbols)),
            by_previous=np.zeros((symbols, symbols)),
            by_shape=np.zeros((*steps, len(grammar.prior))),
            values=np.zeros((*steps, symbols)),
            recent=np.array([0.0, 1.0]),
        )

    def forget(self, share: float) -> None:
        """Shrink the logits, so that the actor goes on to explore."""
        for logits in (self.by_length, self.by_symbol, self.by_step, self.by_previous, self.by_shape):
            logits *= 1 - share


class Choices(NamedTuple):
    """What an episode chose among, and by what chances: each step's atom and shape, and the length."""

    options: Indices
    chances: Floats
    counts: Indices


_SHAPES, _LENGTH = MOST_LITERALS, 2 * MOST_LITERALS
_OFFERED, _CHOSEN = 0, 1


@compiled_with_arrays
def play(join: Join, agent: Agent, rate: float, episodes: int, seed: int) -> None:
    """Play so many episodes, and learn from each at this rate."""
    np.random.seed(seed)
    facts, grammar, examples, ledger, groundings = join
    clause = np.zeros(MOST_LITERALS, np.int64)
    variables = np.zeros(groundings.columns.shape[1], np.int64)
    widest = max(len(grammar.next), MOST_LITERALS)
    choices = Choices(
        np.zeros((_LENGTH + 1, widest), np.int64),
        np.zeros((_LENGTH + 1, widest)),
        np.zeros((_LENGTH + 1, 2), np.int64),
    )
    for _ in range(episodes):
        length = _walk(facts, grammar, examples, variables, agent, clause, choices)
        if not length:
            ledger.counts[REPEATS] += 1
            continue
        own, is_new = score(join, clause)
        reward = _reward(agent.recent, own) if is_new else _REPEAT_REWARD
        if rate:
            _learn(grammar, agent, clause, length, reward, rate, choices)


@compiled_inner
def _walk(
    facts: Facts,
    grammar: Grammar,
    examples: Examples,
    variables: Indices,
    agent: Agent,
    clause: Indices,
    choices: Choices,
) -> int:
    """Build a clause that is true of one example. Gives its length, or 0 at a dead end."""
    choices.counts[:] = 0
    for length in range(1, grammar.can_end.shape[1]):
        if grammar.can_end[0, length]:
            _offer(choices, _LENGTH, length, agent.by_length[length] + _LOGIT_PER_ATOM * length)
    length = _choose(choices, _LENGTH)
    example = _first_above(examples.wanting, np.random.random() * examples.wanting[-1])
    for argument in range(examples.constants.shape[1]):
        variables[argument] = examples.constants[example, argument]

    clause[:] = -1
    state = 0
    previous = -1
    for step in range(length):
        for shape in range(grammar.first_shape[state], grammar.first_shape[state + 1]):
            if grammar.can_end[grammar.next[grammar.first_atom[shape]], length - step - 1]:
                _offer(
                    choices, _SHAPES + step, shape, grammar.prior[shape] + agent.by_shape[length, step, shape]
                )
        shape = _choose(choices, _SHAPES + step)
        for atom in range(grammar.first_atom[shape], grammar.first_atom[shape + 1]):
            if _follow(facts, grammar, atom, variables, False):
                symbol = grammar.symbol[atom]
                logit = agent.by_symbol[symbol] + agent.by_step[length, step, symbol]
                _offer(choices, step, atom, logit + agent.by_previous[previous, symbol])
        if not choices.counts[step, _OFFERED]:
            return 0
        clause[step] = atom = _choose(choices, step)
        _follow(facts, grammar, atom, variables, True)
        state = grammar.next[atom]
        previous = grammar.symbol[atom]
    return int(length)


@compiled_inner
def _first_above(rising: Floats, value: float) -> int:
    low, high = 0, len(rising) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if rising[middle] > value else (middle + 1, high)
    return low


@compiled_inline
def _follow(facts: Facts, grammar: Grammar, atom: int, variables: Indices, draws: bool) -> bool:
    """Whether the atom can be true here. Its new variables take the first such fact, or it `draws` one."""
    key = grammar.key[atom]
    index = facts.first_key[grammar.predicate[atom]] + key
    constant = variables[grammar.arguments[atom, key]]
    start, end = int(facts.starts[index, constant]), int(facts.starts[index, constant + 1])
    entry = start + int(np.random.random() * (end - start)) if draws else start
    for _ in range(end - start):
        agrees = True
        for argument in range(grammar.arguments.shape[1]):
            variable = grammar.arguments[atom, argument]
            if variable >= grammar.known[atom]:
                variables[variable] = facts.constants[entry, argument]
            elif variable >= 0:
                agrees &= variables[variable] == facts.constants[entry, argument]
        if agrees and grammar.is_negated[atom]:
            return bool(facts.values[facts.atom[entry]] < 1)
        if agrees and facts.values[facts.atom[entry]] > 0:
            return True
        entry = entry + 1 if entry + 1 < end else start
    return bool(grammar.is_negated[atom])


@compiled_inline
def _offer(choices: Choices, choice: int, option: int, logit: float) -> None:
    place = choices.counts[choice, _OFFERED]
    choices.options[choice, place] = option
    choices.chances[choice, place] = logit
    choices.counts[choice, _OFFERED] += 1


@compiled_inner
def _choose(choices: Choices, choice: int) -> int:
    """Turn the logits into their softmax, and draw an option from that; or now and then evenly."""
    logits = choices.chances[choice, : choices.counts[choice, _OFFERED]]
    highest = logits[0]
    for logit in logits:
        highest = max(highest, logit)
    total = 0.0
    for place in range(len(logits)):
        logits[place] = math.exp(logits[place] - highest)
        total += logits[place]
    left = np.random.random()
    chosen = 0
    for place in range(len(logits)):
        logits[place] /= total
        chosen = place if left > 0 else chosen
        left -= logits[place]
    if np.random.random() < (_EXPLORING if choice < _SHAPES else _EXPLORING / 5):
        chosen = np.random.randint(len(logits))
    choices.counts[choice, _CHOSEN] = chosen
    return int(choices.options[choice, chosen])


@compiled_inner
def _reward(recent: Floats, own: float) -> float:
    surprise = own - recent[0]
    reward = min(max(surprise / math.sqrt(recent[1] + 1e-9) - _BAR, 0.0), _MOST_REWARD)
    recent[0] += _RECENCY * surprise
    recent[1] += _RECENCY * (surprise**2 - recent[1])
    return float(reward)


@compiled_inner
def _learn(
    grammar: Grammar, agent: Agent, clause: Indices, length: int, reward: float, rate: float, choices: Choices
) -> None:
    """Move each logit by rate·advantage·(1 if it was chosen - its chance), and each value to the reward."""
    previous = -1
    for step in range(length):
        advantage = reward - agent.values[length, step, previous]
        agent.values[length, step, previous] += _CRITIC_RATE * advantage
        if step == 0:
            _reinforce(agent.by_length, choices, _LENGTH, rate * (reward - agent.values[0, 0, 0]))
            agent.values[0, 0, 0] += _RECENCY * (reward - agent.values[0, 0, 0])
        _reinforce(agent.by_shape[length, step], choices, _SHAPES + step, rate * advantage)
        for place in range(choices.counts[step, _OFFERED]):
            choices.options[step, place] = grammar.symbol[choices.options[step, place]]
        for logits in (agent.by_symbol, agent.by_step[length, step], agent.by_previous[previous]):
            _reinforce(logits, choices, step, rate * advantage)
        previous = grammar.symbol[clause[step]]


@compiled_inner
def _reinforce(logits: Floats, choices: Choices, choice: int, size: float) -> None:
    for place in range(choices.counts[choice, _OFFERED]):
        logits[choices.options[choice, place]] -= size * choices.chances[choice, place]
    logits[choices.options[choice, choices.counts[choice, _CHOSEN]]] += size
