"""The bodies that a clause for one head may have, as an automaton whose every step adds an atom.

Variables are numbered, the head's first. An atom shares a variable with the clause so far, and a negated one
brings none of its own. The atom after a new variable must use it, so a body is made of chains.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from fairlogic.runtime.arrays import Flags, Floats, Indices

MOST_NEW_VARIABLES = 3
_BACKWARDS = 0.2


@dataclass(frozen=True)
class Predicate:
    """What the grammar needs of a predicate. `fan_out` is by argument: its facts for each constant."""

    types: tuple[str, ...]
    fan_out: Sequence[float]
    # The share of all possible atoms that it lists.
    density: float
    is_open: bool = False
    # Whether it may stand plain, and whether negated.
    signs: tuple[bool, bool] = (True, True)


@dataclass(frozen=True)
class Head:
    """The types of a head's arguments. If it is plain, the body must bind them all, as in PSL."""

    types: tuple[str, ...]
    is_negated: bool
    predicate: int | None = None


class Grammar(NamedTuple):
    """The automaton. Every body starts in state 0.

    A shape is the atoms that follow one state with the same sign and variables, and lead to one state.
    State s has the shapes from `first_shape[s]` up to that of s + 1, and a shape has its atoms likewise.
    """

    first_shape: Indices
    # By state and number of atoms: whether exactly so many more can end a body.
    can_end: Flags
    # By shape. Its prior is a logit.
    first_atom: Indices
    prior: Floats
    # By atom. Arguments from `known` on are new variables, and those past the arity are -1.
    predicate: Indices
    is_negated: Flags
    arguments: Indices
    known: Indices
    # The argument by which its facts are looked up.
    key: Indices
    next: Indices
    # The predicate with its sign and its direction, as a number.
    symbol: Indices

    def atoms_after(self, state: int) -> Indices:
        """The atoms that may follow a state."""
        return np.arange(*self.first_atom[self.first_shape[state : state + 2]])

    def bodies(self) -> Floats:
        """For each length, the number of bodies."""
        ways = self.can_end[:, 0].astype(np.float64)
        counts = [0.0]
        for _ in range(1, self.can_end.shape[1]):
            ways = np.array([ways[self.next[self.atoms_after(state)]].sum() for state in range(len(ways))])
            counts.append(ways[0])
        return np.array(counts)


@dataclass(frozen=True)
class _State:
    types: tuple[str, ...]
    unbound: frozenset[int]
    # The new variable that the next atom must use, and whether the body may end without that.
    pending: int | None = None
    may_end: bool = True


@dataclass(frozen=True)
class _Shape:
    is_negated: bool
    arguments: tuple[int, ...]
    known: int
    after: _State

    @property
    def bound(self) -> list[int]:
        """The positions of the arguments that are no new variables."""
        return [place for place, variable in enumerate(self.arguments) if variable < self.known]

    def weight(self, predicate: Predicate) -> float:
        """How readily an actor that has learned nothing takes this atom.

        That is less so if it is read backwards, is seldom true, or denies what is seldom true.
        """
        if self.is_negated:
            return predicate.density / 2
        if len(self.bound) == len(self.arguments):
            return math.sqrt(predicate.density)
        return _BACKWARDS if self.bound[0] else 1.0


def grammar_of(predicates: Sequence[Predicate], head: Head, longest: int) -> Grammar:
    """The automaton for bodies of up to so many atoms."""
    start = _State(head.types, frozenset(() if head.is_negated else range(len(head.types))))
    states = [(start, 0)]
    numbers = {start: 0}
    first_shape = [0]
    shapes: list[tuple[_Shape, list[int]]] = []
    for state, depth in states:
        by_shape = defaultdict(list)
        for index, shape in _atoms(predicates, head, state) if depth < longest else ():
            by_shape[shape].append(index)
            if shape.after not in numbers:
                numbers[shape.after] = len(states)
                states.append((shape.after, depth + 1))
        shapes += by_shape.items()
        first_shape.append(len(shapes))

    can_end = np.zeros((len(states), longest + 1), bool)
    can_end[:, 0] = [state.may_end and not state.unbound for state, _ in states]
    following = np.array([numbers[shape.after] for shape, _ in shapes], np.int64)
    state_of = np.repeat(np.arange(len(states)), np.diff(first_shape))
    for more in range(1, longest + 1):
        np.logical_or.at(can_end[:, more], state_of, can_end[following, more - 1])

    atoms = [(index, shape) for shape, indices in shapes for index in indices]
    width = max((len(predicate.types) for predicate in predicates), default=1)
    arguments = [[*shape.arguments, *[-1] * (width - len(shape.arguments))] for _, shape in atoms]
    keys = [min(shape.bound, key=predicates[index].fan_out.__getitem__) for index, shape in atoms]
    weights = [sum(shape.weight(predicates[index]) for index in indices) for shape, indices in shapes]
    return Grammar(
        first_shape=np.array(first_shape),
        can_end=can_end,
        first_atom=np.cumsum([0, *(len(indices) for _, indices in shapes)]),
        prior=np.log(np.array(weights, np.float64) + 1e-3),
        predicate=np.array([index for index, _ in atoms], np.int64),
        is_negated=np.array([shape.is_negated for _, shape in atoms], bool),
        arguments=np.array(arguments, np.int64).reshape(-1, width),
        known=np.array([shape.known for _, shape in atoms], np.int64),
        key=np.array(keys, np.int64),
        next=np.array([numbers[shape.after] for _, shape in atoms], np.int64),
        symbol=_numbered([(index, shape.is_negated, *shape.bound) for index, shape in atoms]),
    )


def _atoms(predicates: Sequence[Predicate], head: Head, state: _State) -> Iterator[tuple[int, _Shape]]:
    """Each atom that may come next, as its predicate and its shape."""
    known = len(state.types)
    for index, predicate in enumerate(predicates):
        choices = [
            [*(variable for variable, own in enumerate(state.types) if own == kind), None]
            for kind in predicate.types
        ]
        for chosen in product(*choices):
            old = [variable for variable in chosen if variable is not None]
            new = tuple(
                kind for kind, variable in zip(predicate.types, chosen, strict=True) if variable is None
            )
            is_head = index == head.predicate and chosen == tuple(range(len(head.types)))
            if not old or len(set(old)) < len(old) or is_head or state.pending not in (None, *old):
                continue
            if known + len(new) > len(head.types) + MOST_NEW_VARIABLES:
                continue
            numbers = iter(range(known, known + len(new)))
            arguments = tuple(next(numbers) if variable is None else variable for variable in chosen)
            if predicate.signs[0]:
                after = _State(state.types, state.unbound - set(old))
                if new:
                    # A second variable of a type in just one observed atom only counts groundings.
                    may_end = predicate.is_open or not set(new) & set(state.types)
                    after = _State(state.types + new, after.unbound, known + len(new) - 1, may_end)
                yield index, _Shape(False, arguments, known, after)
            if predicate.signs[1] and not new:
                yield index, _Shape(True, arguments, known, _State(state.types, state.unbound))


def _numbered(keys: Sequence[tuple[int, ...]]) -> Indices:
    numbers: dict[tuple[int, ...], int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
