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
from fairlogic.structure.rule_space import Clause, Options, Scored
from fairlogic.structure.search import Search, SpentError

_FEATURES, _STATE, _HIDDEN = 12, 6, 18
_EPISODES_PER_UPDATE, _LEARNING_RATE, _ENTROPY_BONUS = 8, 0.03, 0.01
_FIRST_GREED = 6.0
# An episode that ends this many points below the best list earns 1/e of what one that equals it does.
_RETURN_SCALE = 0.15

Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class _Step:
    features: Array
    actions: Indices
    state: Array
    choice: int


class _Networks(torch.nn.Module):
    def __init__(self, actions: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def layer(rows: int, columns: int, scale: float = 1.0) -> torch.nn.Parameter:
            return torch.nn.Parameter(
                torch.randn(rows, columns, generator=generator) * scale / math.sqrt(rows)
            )

        self.hidden, self.output = layer(_FEATURES, _HIDDEN), layer(_HIDDEN, 1, 0.01)
        self.direct = torch.nn.Parameter(torch.tensor([_FIRST_GREED] * 2 + [0.0] * (_FEATURES - 2)))
        # The last bias is for ending the clause.
        self.bias = torch.nn.Parameter(torch.zeros(actions + 1))
        self.critic_hidden, self.critic_output = layer(_STATE, _HIDDEN), layer(_HIDDEN, 1, 0.01)

    def actor_copy(self) -> list[Array]:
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
        advantage = (
            torch.tensor(returns) - (torch.tanh(states @ self.critic_hidden) @ self.critic_output)[:, 0]
        )
        chosen = log_policy[torch.arange(len(steps)), torch.tensor([step.choice for step in steps])]
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        return (-advantage.detach() * chosen + advantage**2 / 2 - _ENTROPY_BONUS * entropy).mean()


class _Worker:
    def __init__(
        self, search: Search, shared: _Networks, optimiser: torch.optim.Optimizer, lock: Lock, seed: list[int]
    ) -> None:
        self._search, self._shared, self._optimiser, self._lock = search, shared, optimiser, lock
        self._rng, self._steps = np.random.default_rng(seed), list[_Step]()
        self._actor = shared.actor_copy()

    def run(self) -> None:
        with suppress(SpentError):
            while True:
                returns: list[float] = []
                for _ in range(_EPISODES_PER_UPDATE):
                    earned = self._episode()
                    returns += [earned] * (len(self._steps) - len(returns))
                self._update(returns)

    def _episode(self) -> float:
        """Only a list that is new earns anything, or the actor would learn to rebuild the best one."""
        search = self._search
        known, best = search.evaluations, search.best.reward
        found = search.episode(self._choose, self._rng)
        is_new = search.found_at.get(found.clauses, 0) > known
        return math.exp(min(1.0, (found.reward - best) / _RETURN_SCALE)) if is_new else 0.0

    def _choose(self, base: Scored, partial: Clause, options: Options) -> int | None:
        if not len(options.actions):
            return None
        features, state = _observe(self._search, base, partial, options)
        actions = np.append(options.actions, -1)[: len(features)]
        hidden, output, direct, bias = self._actor
        logits = (np.tanh(features @ hidden) @ output)[:, 0] + features @ direct + bias[actions]
        choice = int(np.argmax(logits + self._rng.gumbel(size=len(logits))))
        self._steps.append(_Step(features, actions, state, choice))
        return choice if choice < len(options.actions) else None

    def _update(self, returns: list[float]) -> None:
        steps, self._steps = self._steps, []
        with self._lock, torch.enable_grad():
            if steps:
                self._optimiser.zero_grad()
                torch.autograd.backward(self._shared.loss(steps, returns))
                self._optimiser.step()
            self._actor = self._shared.actor_copy()


def _observe(search: Search, base: Scored, partial: Clause, options: Options) -> tuple[Array, Array]:
    """A row of features for each option and, once there is a body, for ending; and the critic's view."""
    can_end = len(partial) > 1
    gains = np.vstack([options.gains, options.own]) if can_end else options.gains
    best = np.maximum(gains.max(axis=0), 1e-9)
    features = np.zeros((len(gains), _FEATURES), np.float32)
    features[:, 0:2] = np.maximum(gains / best, -1)
    features[:, 2:4] = np.clip((gains - options.own) / best, -1, 1)
    features[:, 4:6] = 1 / (1 + np.argsort(np.argsort(-gains, axis=0), axis=0))
    features[: len(options.support), 6] = 1 + np.log10(np.maximum(options.support, 1e-4)) / 2
    features[:, 7:9] = features[:, 0:2] * (len(partial) - 1)
    features[-1, 9:11] = can_end, can_end * (len(partial) - 2)
    features[:, 11] = 1
    behind = math.exp((base.reward - search.best.reward) / (4 * _RETURN_SCALE))
    room = (search.space.max_clauses - len(base.clauses)) / 3
    return features, np.array([1, len(partial) / 2, min(room, 2), behind, *np.log1p(best) / 2], np.float32)


def search_by_actor_critic(search: Search, seed: int, workers: int) -> None:
    """With one worker, the same seed gives the same search."""
    shared, lock, threads = _Networks(search.space.action_count, seed), Lock(), torch.get_num_threads()
    optimiser = torch.optim.Adam(shared.parameters(), lr=_LEARNING_RATE)
    first, *others = (_Worker(search, shared, optimiser, lock, [seed, number]) for number in range(workers))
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
