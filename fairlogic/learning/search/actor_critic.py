"""The asynchronous advantage actor-critic.

A worker builds clauses literal by literal with its own copy of the actor, and after a few episodes applies
its gradient to the shared networks without waiting for the others. The actor scores each valid action by
its features, plus a bias that it learns for the action's column. Invalid actions are never offered.

Most episodes improve nothing, so their returns alone teach little. Each literal therefore earns a reward of
its own, if it is new and makes some next literal stand out.
"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch

from fairlogic.learning.search.observations import FEATURES, RETURN_SCALE, STATE, Array, Observer
from fairlogic.learning.search.rule_space import Clause, Options, Scored
from fairlogic.learning.search.state import Search
from fairlogic.runtime.arrays import Indices
from fairlogic.runtime.context import SpentError

LEARNING_RATE = 0.01
_HIDDEN = 18
_EPISODES_PER_UPDATE = 8
_ENTROPY_BONUS = 0.01
# The untrained actor's weight on each of an option's two gains, which makes it a softened greedy choice.
_FIRST_GREED = 6.0
# What a literal earns for being new, and what more if the next then stands out.
_NOVELTY_REWARD = 0.3
_SURPRISE_REWARD = 1.0
# What a new list earns for being as good as the best, and what more for each point above it, up to one.
_NEARNESS_REWARD = 0.5
_PROGRESS_REWARD = 3.0


@dataclass(eq=False)
class _Step:
    """One choice of the actor, with all that it and the critic saw, and what it has earned so far."""

    features: Array
    topics: Indices
    state: Array
    choice: int
    novelty: float
    earned: float = 0.0


class _Networks(torch.nn.Module):
    """The actor and the critic, each with one hidden layer."""

    def __init__(self) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(0)

        def layer(rows: int, columns: int, scale: float = 1.0) -> torch.nn.Parameter:
            return torch.nn.Parameter(
                torch.randn(rows, columns, generator=generator) * scale / math.sqrt(rows)
            )

        self.hidden = layer(FEATURES, _HIDDEN)
        self.output = layer(_HIDDEN, 1, 0.01)
        self.direct = torch.nn.Parameter(torch.tensor([_FIRST_GREED] * 2 + [0.0] * (FEATURES - 2)))
        self.critic_hidden = layer(STATE, _HIDDEN)
        self.critic_output = layer(_HIDDEN, 1, 0.01)

    def loss(self, steps: list[_Step], bias: torch.Tensor) -> torch.Tensor:
        """-advantage·log π(action) + advantage² / 2, less a bonus for entropy."""
        sizes = [len(step.topics) for step in steps]
        features = torch.from_numpy(np.concatenate([step.features for step in steps]))
        topics = torch.from_numpy(np.concatenate([step.topics for step in steps]))
        logits = (
            (torch.tanh(features @ self.hidden) @ self.output)[:, 0] + features @ self.direct + bias[topics]
        )
        padded = torch.nn.utils.rnn.pad_sequence(
            list(torch.split(logits, sizes)), batch_first=True, padding_value=-1e9
        )
        log_policy = torch.log_softmax(padded, dim=1)
        states = torch.from_numpy(np.stack([step.state for step in steps]))
        expected = (torch.tanh(states @ self.critic_hidden) @ self.critic_output)[:, 0]
        advantage = torch.tensor([step.earned for step in steps]) - expected
        chosen = log_policy[torch.arange(len(steps)), torch.tensor([step.choice for step in steps])]
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        return (-advantage.detach() * chosen + advantage**2 / 2 - _ENTROPY_BONUS * entropy).mean()


class _SharedNetworks:
    """What the workers share: the networks, this task's biases, and the optimiser."""

    def __init__(self, search: Search) -> None:
        self._networks = _Networks()
        # The last bias is for ending the clause.
        self._bias = torch.zeros(search.space.topics.max() + 2, requires_grad=True)
        self._optimiser = torch.optim.Adam([*self._networks.parameters(), self._bias], lr=LEARNING_RATE)
        self._lock = Lock()

    def update(self, steps: list[_Step]) -> list[Array]:
        """Learn from some steps. Gives the actor's parameters as arrays, with which a choice is quicker."""
        networks = self._networks
        with self._lock, torch.enable_grad():
            if steps:
                self._optimiser.zero_grad()
                torch.autograd.backward(networks.loss(steps, self._bias))
                self._optimiser.step()
            parts = networks.hidden, networks.output, networks.direct, self._bias
            return [part.detach().numpy().copy() for part in parts]


class _Worker:
    """One thread's episodes."""

    def __init__(self, search: Search, learner: _SharedNetworks, seed: list[int]) -> None:
        self._search = search
        self._learner = learner
        self._observer = Observer(search)
        self._rng = np.random.default_rng(seed)
        self._steps: list[_Step] = []
        # The clause that the last step made, if it added a literal.
        self._extended: Clause = ()
        self._actor = learner.update([])

    def run(self) -> None:
        """Play episodes and learn from them, until the search has used its budget."""
        with suppress(SpentError):
            while True:
                self._steps = []
                for _ in range(_EPISODES_PER_UPDATE):
                    first_step = len(self._steps)
                    earned = self._episode()
                    for step in self._steps[first_step:]:
                        step.earned += earned
                self._actor = self._learner.update(self._steps)

    def _episode(self) -> float:
        """Play one episode and give its return, which is 0 unless the list is new."""
        search = self._search
        evaluations_before = search.evaluations
        best_reward = search.best.reward
        self._extended = ()
        rebuilt = search.episode(self._choose, self._rng)
        if search.found_at.get(rebuilt.clauses, 0) <= evaluations_before:
            # Or the actor would learn to rebuild the best list.
            return 0.0
        progress = rebuilt.reward - best_reward
        return _NEARNESS_REWARD * math.exp(min(0.0, progress) / RETURN_SCALE) + _PROGRESS_REWARD * min(
            max(progress, 0), 1
        )

    def _choose(self, base: Scored, partial: Clause, options: Options) -> int | None:
        if not len(options.actions):
            return None
        seen = self._observer.observe(base, partial, options)
        if partial and partial == self._extended:
            last = self._steps[-1]
            last.earned += last.novelty * (_NOVELTY_REWARD + _SURPRISE_REWARD * seen.surprise)
        topics = np.append(self._search.space.topics[options.actions], -1)[: len(seen.features)]
        hidden, output, direct, bias = self._actor
        logits = (np.tanh(seen.features @ hidden) @ output)[:, 0] + seen.features @ direct + bias[topics]
        # The largest logit after Gumbel noise is a draw from their softmax.
        choice = int(np.argmax(logits + self._rng.gumbel(size=len(logits))))
        is_end = choice == len(options.actions)
        novelty = 0.0 if is_end else float(seen.novelty[choice])
        self._steps.append(_Step(seen.features, topics, seen.state, choice, novelty))
        self._extended = () if is_end else (*partial, int(options.actions[choice]))
        self._observer.note(self._extended)
        return None if is_end else choice


def search_by_actor_critic(search: Search, seed: int, workers: int) -> None:
    """Search on `workers` threads until the budget is spent. With one, a seed gives the same search."""
    learner = _SharedNetworks(search)
    first, *others = (_Worker(search, learner, [seed, number]) for number in range(workers))
    threads = torch.get_num_threads()
    # The networks are tiny, so more threads only wait for one another.
    torch.set_num_threads(1)
    with ThreadPoolExecutor(workers) as pool:
        running = [pool.submit(worker.run) for worker in others]
        try:
            first.run()
        finally:
            search.is_stopped = True
            torch.set_num_threads(threads)
        for worker in running:
            worker.result()
