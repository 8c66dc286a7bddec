"""The asynchronous advantage actor-critic.

A worker builds clauses literal by literal with its own copy of the actor, and after a few episodes
applies its gradient to the shared networks without waiting for the others. The actor scores each
valid action from what the current errors say of it, plus a bias that it learns for that action;
invalid ones are never offered. It starts as a softened greedy choice.
"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Indices
from fairlogic.runtime.context import SpentError
from fairlogic.structure.rule_space import Clause, Options, Scored
from fairlogic.structure.search import Search

_FEATURES = 12
_STATE = 6
_HIDDEN = 18
_EPISODES_PER_UPDATE = 8
_LEARNING_RATE = 0.03
_ENTROPY_BONUS = 0.01
# The actor's first weight on each of an option's two gains.
_FIRST_GREED = 6.0
# An episode that ends this many points below the best list earns 1/e of what one that equals it does.
_RETURN_SCALE = 0.15

Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class _Step:
    """One choice of the actor, with all that it and the critic saw."""

    features: Array
    actions: Indices
    state: Array
    choice: int


class _Networks(torch.nn.Module):
    """The actor and the critic, each with one hidden layer."""

    def __init__(self, actions: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def layer(rows: int, columns: int, scale: float = 1.0) -> torch.nn.Parameter:
            return torch.nn.Parameter(
                torch.randn(rows, columns, generator=generator) * scale / math.sqrt(rows)
            )

        self.hidden = layer(_FEATURES, _HIDDEN)
        self.output = layer(_HIDDEN, 1, 0.01)
        self.direct = torch.nn.Parameter(torch.tensor([_FIRST_GREED] * 2 + [0.0] * (_FEATURES - 2)))
        # The last bias is for ending the clause.
        self.bias = torch.nn.Parameter(torch.zeros(actions + 1))
        self.critic_hidden = layer(_STATE, _HIDDEN)
        self.critic_output = layer(_HIDDEN, 1, 0.01)

    def actor_copy(self) -> list[Array]:
        """The actor's parameters as NumPy arrays, with which one choice is quicker than with torch."""
        return [part.detach().numpy().copy() for part in (self.hidden, self.output, self.direct, self.bias)]

    def loss(self, steps: list[_Step], returns: list[float]) -> torch.Tensor:
        """-advantage·log π(action) + advantage² / 2, less a bonus for entropy."""
        sizes = [len(step.actions) for step in steps]
        features = torch.from_numpy(np.concatenate([step.features for step in steps]))
        actions = torch.from_numpy(np.concatenate([step.actions for step in steps]))
        logits = (
            (torch.tanh(features @ self.hidden) @ self.output)[:, 0]
            + features @ self.direct
            + self.bias[actions]
        )
        padded = torch.nn.utils.rnn.pad_sequence(
            list(torch.split(logits, sizes)), batch_first=True, padding_value=-1e9
        )
        log_policy = torch.log_softmax(padded, dim=1)
        states = torch.from_numpy(np.stack([step.state for step in steps]))
        expected = (torch.tanh(states @ self.critic_hidden) @ self.critic_output)[:, 0]
        advantage = torch.tensor(returns) - expected
        chosen = log_policy[torch.arange(len(steps)), torch.tensor([step.choice for step in steps])]
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        return (-advantage.detach() * chosen + advantage**2 / 2 - _ENTROPY_BONUS * entropy).mean()


class _Worker:
    """One thread's episodes, and its updates of the shared networks."""

    def __init__(
        self, search: Search, shared: _Networks, optimiser: torch.optim.Optimizer, lock: Lock, seed: list[int]
    ) -> None:
        self._search = search
        self._shared = shared
        self._optimiser = optimiser
        self._lock = lock
        self._rng = np.random.default_rng(seed)
        self._steps: list[_Step] = []
        self._actor = shared.actor_copy()

    def run(self) -> None:
        """Play episodes and learn from them, until the search has used its budget."""
        with suppress(SpentError):
            while True:
                returns: list[float] = []
                for _ in range(_EPISODES_PER_UPDATE):
                    earned = self._episode()
                    # Every step of the episode gets its return.
                    returns += [earned] * (len(self._steps) - len(returns))
                self._update(returns)

    def _episode(self) -> float:
        """Play one episode and give its return, which is 0 unless the list is new."""
        search = self._search
        evaluations_before = search.evaluations
        best_reward = search.best.reward
        rebuilt = search.episode(self._choose, self._rng)
        if search.found_at.get(rebuilt.clauses, 0) <= evaluations_before:
            # Or the actor would learn to rebuild the best list.
            return 0.0
        return math.exp(min(1.0, (rebuilt.reward - best_reward) / _RETURN_SCALE))

    def _choose(self, base: Scored, partial: Clause, options: Options) -> int | None:
        if not len(options.actions):
            return None
        features, state = _observe(self._search, base, partial, options)
        actions = np.append(options.actions, -1)[: len(features)]
        hidden, output, direct, bias = self._actor
        logits = (np.tanh(features @ hidden) @ output)[:, 0] + features @ direct + bias[actions]
        # The largest logit after Gumbel noise is a draw from their softmax.
        choice = int(np.argmax(logits + self._rng.gumbel(size=len(logits))))
        self._steps.append(_Step(features=features, actions=actions, state=state, choice=choice))
        if choice == len(options.actions):
            return None
        return choice

    def _update(self, returns: list[float]) -> None:
        steps = self._steps
        self._steps = []
        with self._lock, torch.enable_grad():
            if steps:
                self._optimiser.zero_grad()
                torch.autograd.backward(self._shared.loss(steps, returns))
                self._optimiser.step()
            self._actor = self._shared.actor_copy()


def _observe(search: Search, base: Scored, partial: Clause, options: Options) -> tuple[Array, Array]:
    """A row of features for each option and, once there is a body, for ending; and the critic's view."""
    body_length = len(partial) - 1
    can_end = body_length > 0
    gains = options.gains
    if can_end:
        gains = np.vstack([gains, options.current_gains])
    best = np.maximum(gains.max(axis=0), 1e-9)
    ranks = np.argsort(np.argsort(-gains, axis=0), axis=0)

    # A pair of columns is for the two kinds of gain.
    features = np.zeros((len(gains), _FEATURES), np.float32)
    features[:, 0:2] = np.maximum(gains / best, -1)  # the gain, against the best
    features[:, 2:4] = np.clip((gains - options.current_gains) / best, -1, 1)  # what the literal adds
    features[:, 4:6] = 1 / (1 + ranks)
    features[: len(options.support), 6] = 1 + np.log10(np.maximum(options.support, 1e-4)) / 2
    features[:, 7:9] = features[:, 0:2] * body_length
    if can_end:
        features[-1, 9] = 1
        features[-1, 10] = body_length - 1
    features[:, 11] = 1

    nearness_to_best = math.exp((base.reward - search.best.reward) / (4 * _RETURN_SCALE))
    free_clauses = search.space.max_clauses - len(base.clauses)
    state = [1, len(partial) / 2, min(free_clauses / 3, 2), nearness_to_best, *np.log1p(best) / 2]
    return features, np.array(state, np.float32)


def search_by_actor_critic(search: Search, seed: int, workers: int) -> None:
    """Search on `workers` threads until the budget is spent. With one, a seed gives the same search."""
    shared = _Networks(search.space.action_count, seed)
    optimiser = torch.optim.Adam(shared.parameters(), lr=_LEARNING_RATE)
    lock = Lock()
    first, *others = (_Worker(search, shared, optimiser, lock, [seed, number]) for number in range(workers))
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
