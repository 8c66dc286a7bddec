"""Scores a clause by a compiled join, without grounding it.

A body is true to the degree b = max(0, Σ literal - (length - 1)). Where that is above the head's present
value s, the grounding pulls the head up by b - s. A new squared rule with n such groundings, as heavy as all
the others together, moves the head by

    effect = Σ (b - s) / (1 + n)

A clause's score is the correlation of its effects with the examples' errors, times √examples. That is about a
standard normal for a clause that explains nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.learning.clauses.grammar import MOST_NEW_VARIABLES, Grammar
from fairlogic.learning.settings import MOST_LITERALS
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inline, compiled_inner

Numbers = NDArray[np.uint32]
# A join keeps at most so many groundings for each example, on average.
_MOST_GROUNDINGS = 64
# What a ledger counts.
CLAUSES, VISITS, REPEATS = range(3)


class Facts(NamedTuple):
    """Every atom once for each of its arguments, sorted by that argument.

    Those of predicate p whose argument k is constant c are `starts[first_key[p] + k, c]` up to that of c + 1.
    """

    first_key: Indices
    starts: Numbers
    constants: Numbers
    # Each entry's place among `values`, which is the same for all the entries of an atom.
    atom: Numbers
    values: Floats


def facts_of(tuples: Sequence[Indices], constants: int) -> Facts:
    """The facts of some predicates, each given as a row of constants for each atom. All are true."""
    width = max((own.shape[1] for own in tuples), default=1)
    starts: list[Indices] = [np.zeros((0, constants + 1), np.int64)]
    entries = [np.zeros((0, width), np.int64)]
    atoms: list[Indices] = [np.zeros(0, np.int64)]
    entry = atom = 0
    for own in tuples:
        for argument in own.T:
            order = np.argsort(argument, kind="stable")
            starts.append(entry + np.searchsorted(argument[order], np.arange(constants + 1))[None])
            entries.append(np.pad(own[order], ((0, 0), (0, width - own.shape[1]))))
            atoms.append(atom + order)
            entry += len(own)
        atom += len(own)
    return Facts(
        first_key=np.cumsum([0, *(own.shape[1] for own in tuples)]),
        starts=np.concatenate(starts).astype(np.uint32),
        constants=np.concatenate(entries).astype(np.uint32),
        atom=np.concatenate(atoms).astype(np.uint32),
        values=np.ones(atom),
    )


class Examples(NamedTuple):
    """Atoms of the head. Values and errors are in its direction, and the errors are standardised."""

    constants: Indices
    values: Floats
    errors: Floats
    # The running sum of the errors above 0, by which a walk draws its example.
    wanting: Floats

    @staticmethod
    def of(constants: Indices, values: Floats, errors: Floats) -> Examples:
        """These examples, whose errors are on any scale."""
        errors = (errors - errors.mean()) / (errors.std() or 1)
        return Examples(np.ascontiguousarray(constants, np.int64), values, errors, np.cumsum(errors.clip(0)))


class Ledger(NamedTuple):
    """The clauses that have been scored, each as its atoms and then -1."""

    clauses: Indices
    scores: Floats
    counts: Indices
    # A hash table: by slot, a clause's fingerprint and its place.
    slots: Indices

    @staticmethod
    def of(capacity: int) -> Ledger:
        """An empty ledger."""
        return Ledger(
            clauses=np.full((capacity, MOST_LITERALS), -1),
            scores=np.zeros(capacity),
            counts=np.zeros(3, np.int64),
            slots=np.zeros((2 * capacity, 2), np.int64),
        )


class Groundings(NamedTuple):
    """Room for a join. The first two are by the parity of the step, and all end in the grounding.

    The columns are the example, the fact of each step, and then the variables.
    """

    columns: Numbers
    truths: Floats
    parents: Numbers
    entries: Numbers

    @staticmethod
    def of(examples: Examples) -> Groundings:
        """Room for the joins of these examples."""
        count, arity = examples.constants.shape
        room = _MOST_GROUNDINGS * count + 1
        columns = np.zeros((2, _VARIABLES + arity + MOST_NEW_VARIABLES, room), np.uint32)
        return Groundings(columns, np.zeros((2, room)), np.zeros(room, np.uint32), np.zeros(room, np.uint32))


_EXAMPLE, _FACTS, _VARIABLES = 0, 1, 1 + MOST_LITERALS


class Join(NamedTuple):
    """All that scoring a clause reads and writes."""

    facts: Facts
    grammar: Grammar
    examples: Examples
    ledger: Ledger
    groundings: Groundings


@compiled_exactly
def score_all(join: Join, clauses: Indices, scores: Floats) -> None:
    """Put the score of each of these clauses into `scores`."""
    for place in range(len(clauses)):
        scores[place], _ = score(join, clauses[place])


@compiled_exactly
def score(join: Join, clause: Indices) -> tuple[float, bool]:
    """A clause's score, and whether it is new to the ledger."""
    grammar, ledger = join.grammar, join.ledger
    length = fingerprint = 0
    while length < len(clause) and clause[length] >= 0:
        own = _fingerprint(grammar, clause[length])
        for earlier in clause[:length]:
            if _fingerprint(grammar, earlier) == own:
                # An atom twice says nothing more.
                ledger.counts[REPEATS] += 1
                return -math.inf, False
        fingerprint += own
        length += 1
    slot = fingerprint % len(ledger.slots)
    while ledger.slots[slot, 0] not in (0, fingerprint):
        slot = (slot + 1) % len(ledger.slots)
    place = ledger.counts[CLAUSES]
    if ledger.slots[slot, 0] or place == len(ledger.scores):
        ledger.counts[REPEATS] += 1
        return ledger.scores[ledger.slots[slot, 1]] if ledger.slots[slot, 0] else -math.inf, False

    count = _start(join.examples, join.groundings)
    for step in range(length):
        pairs = _match(join, clause, step, count)
        ledger.counts[VISITS] += count + pairs
        count = _extend(join, clause, step, pairs, count)
    ledger.scores[place] = _correlation(join.examples, join.groundings, length % 2, count)
    for step in range(length):
        ledger.clauses[place, step] = clause[step]
    ledger.slots[slot, 0] = fingerprint
    ledger.slots[slot, 1] = place
    ledger.counts[CLAUSES] += 1
    return ledger.scores[place], True


@compiled_inline
def _fingerprint(grammar: Grammar, atom: int) -> int:
    """A number for an atom's text. A clause's is the sum over its atoms, in whatever order they came."""
    code = 2 * grammar.predicate[atom] + grammar.is_negated[atom] + 1
    for variable in grammar.arguments[atom]:
        code = 16 * code + variable + 1
    for _ in range(2):
        code = (code ^ code >> 29) * 0x2545F4914F6CDD1D
    return int(code >> 4 & 2**58 - 1)


@compiled_inner
def _start(examples: Examples, groundings: Groundings) -> int:
    """Begin with one grounding for each example. A truth is kept as its excess over the head's value."""
    count, arity = examples.constants.shape
    for example in range(count):
        groundings.columns[0, _EXAMPLE, example] = example
        groundings.truths[0, example] = 1 - examples.values[example]
    for variable in range(arity):
        for example in range(count):
            groundings.columns[0, _VARIABLES + variable, example] = examples.constants[example, variable]
    return int(count)


@compiled_inner
def _match(join: Join, clause: Indices, step: int, count: int) -> int:
    """List the pairs of a grounding and a fact that agree in the atom's known variables."""
    facts, grammar, parents, entries = (
        join.facts,
        join.grammar,
        join.groundings.parents,
        join.groundings.entries,
    )
    atom = clause[step]
    variables = join.groundings.columns[step % 2, _VARIABLES:]
    arguments, key = grammar.arguments[atom], grammar.key[atom]
    starts = facts.starts[facts.first_key[grammar.predicate[atom]] + key]
    keys = variables[arguments[key]]
    known = 0
    for variable in arguments:
        known += 0 <= variable < grammar.known[atom]
    room = (len(parents) - 1) // max(count, 1)
    pairs = np.uint64(0)
    for parent in range(count):
        start, end = starts[keys[parent]], starts[keys[parent] + np.uint32(1)]
        if known == 1:
            for entry in range(start, min(end, start + room)):
                parents[pairs] = parent
                entries[pairs] = entry
                pairs += np.uint64(1)
            continue
        last = pairs + np.uint64(room)
        for entry in range(start, end):
            agrees = pairs < last
            for argument in range(len(arguments)):
                if 0 <= arguments[argument] < grammar.known[atom]:
                    agrees &= facts.constants[entry, argument] == variables[arguments[argument], parent]
            parents[pairs] = parent
            entries[pairs] = entry
            pairs += np.uint64(agrees)
    join.ledger.counts[VISITS] += count * (known > 1) * (starts[-1] - starts[0]) // len(starts)
    return int(pairs)


@compiled_inner
def _extend(join: Join, clause: Indices, step: int, pairs: int, count: int) -> int:
    """Make the groundings with one atom more, of those that stay true enough. No fact serves two atoms."""
    facts, grammar, parents, entries = (
        join.facts,
        join.grammar,
        join.groundings.parents,
        join.groundings.entries,
    )
    atom = clause[step]
    old, new = join.groundings.columns[step % 2], join.groundings.columns[1 - step % 2]
    old_truths, truths = join.groundings.truths[step % 2], join.groundings.truths[1 - step % 2]
    if grammar.is_negated[atom]:
        for pair in range(pairs):
            old_truths[parents[pair]] -= facts.values[facts.atom[entries[pair]]]
        for parent in range(count):
            parents[parent] = parent
            truths[parent] = old_truths[parent]
        pairs = count
    else:
        for pair in range(pairs):
            truths[pair] = old_truths[parents[pair]] + facts.values[facts.atom[entries[pair]]] - 1
        for earlier in range(step):
            if (
                grammar.predicate[clause[earlier]] == grammar.predicate[atom]
                and not grammar.is_negated[clause[earlier]]
            ):
                for pair in range(pairs):
                    truths[pair] *= (
                        facts.atom[old[_FACTS + earlier, parents[pair]]] != facts.atom[entries[pair]]
                    )

    kept = np.uint64(0)
    for pair in range(pairs):
        truth = truths[pair]
        parents[kept] = parents[pair]
        new[_FACTS + step, kept] = entries[pair]
        truths[kept] = truth
        kept += np.uint64(truth > 1e-9)
    count = int(kept)
    _gather(old[_EXAMPLE], parents, count, new[_EXAMPLE])
    if step + 1 == len(clause) or clause[step + 1] < 0:
        return count
    for earlier in range(step):
        _gather(old[_FACTS + earlier], parents, count, new[_FACTS + earlier])
    for variable in range(grammar.known[atom]):
        _gather(old[_VARIABLES + variable], parents, count, new[_VARIABLES + variable])
    for argument, variable in enumerate(grammar.arguments[atom]):
        if variable >= grammar.known[atom]:
            _gather(facts.constants[:, argument], new[_FACTS + step], count, new[_VARIABLES + variable])
    return count


@compiled_inline
def _gather(values: Numbers, places: Numbers, count: int, to: Numbers) -> None:
    for place in range(count):
        to[place] = values[places[place]]


@compiled_inner
def _correlation(examples: Examples, groundings: Groundings, side: int, count: int) -> float:
    """The score of these groundings, which are in the order of their examples."""
    example_of, truths = groundings.columns[side, _EXAMPLE], groundings.truths[side]
    total = squares = product = pull = 0.0
    first = 0
    for grounding in range(count):
        pull += truths[grounding]
        if grounding + 1 == count or example_of[grounding + 1] != example_of[grounding]:
            effect = pull / (2 + grounding - first)
            total += effect
            squares += effect * effect
            product += effect * examples.errors[example_of[grounding]]
            pull = 0.0
            first = grounding + 1
    spread = squares - total * total / len(examples.errors)
    return product / math.sqrt(spread) if spread > 1e-9 else 0.0
