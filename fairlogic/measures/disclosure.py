"""What a figure gives away: how few people it rests on, and the sums over rows that it is made of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from fairlogic.language import syntax as sx
from fairlogic.measures.groups import closed
from fairlogic.measures.terms import FittedSample, Leaf, Operation, OrderedSample, Sample, Term, operate

# Such a figure for the whole follows from those of its parts.
_ADDITIVE = ("count", "mean", "sd", "odds_ratio", "z_score", "p_value")
# A plain mean over groups, with the figures beside it, could be solved for so few small ones.
_FEW_UNKNOWNS = 4
_MANY_GROUPS = 50


@dataclass(frozen=True)
class Tally:
    """An aggregate of the bound value `of`, over the rows where the bound formula `rows` holds."""

    of: sx.Expr
    rows: sx.Expr
    is_additive: bool = True
    # For a count or a share of a loop's groups: their formula, which `of` then leaves out.
    groups: sx.Expr = sx.TRUE
    is_count: bool = False


@dataclass(frozen=True)
class Disclosure:
    """The tallies of a figure. If a small group is among its peers, `value` is the figure without those."""

    tallies: tuple[Tally, ...] = ()
    has_small_peer: bool = False
    value: Fraction | None = None


@dataclass
class Discloser:
    """Gives the disclosures of one line's terms. A sample of fewer than `min_cell` people is small."""

    min_cell: int
    # The best of the peers is the same term for every group.
    _reduced: dict[Term, Term] = field(default_factory=dict)

    def of(self, term: Term) -> Disclosure:
        """The disclosure of one term."""
        reduced = self._without_small_peers(term)
        return Disclosure(tuple(dict.fromkeys(self._tallies(reduced))), reduced is not term, reduced.value)

    def _without_small_peers(self, term: Term) -> Term:
        if not isinstance(term, Operation):
            return term
        if term not in self._reduced:
            operands = list(map(self._without_small_peers, term.operands))
            over = list(term.over)
            if term.over_peers and (large := [at for at, own in enumerate(operands) if self._is_large(own)]):
                operands = [operands[at] for at in large]
                over = [over[at] for at in large]
            is_same = tuple(operands) == term.operands
            self._reduced[term] = term if is_same else operate(term.operator, operands, over, term.over_peers)
        return self._reduced[term]

    def _is_large(self, term: Term) -> bool:
        return all(size >= self.min_cell for size in sample_sizes(term))

    def _tallies(self, term: Term) -> Iterator[Tally]:
        if isinstance(term, Leaf):
            yield from _leaf_tallies(term)
        elif isinstance(term, Operation) and term.over and term.chosen is not None:
            # To hide a minimum only where a small group has it would say so.
            small = [operand for operand in term.operands if not self._is_large(operand)]
            for operand in (term.operands[term.chosen], *small[:1]):
                yield from self._tallies(operand)
        elif isinstance(term, Operation):
            tallies = [tally for operand in term.operands for tally in self._tallies(operand)]
            yield from _pooled(tallies) if term.over and self._is_blend(term) else tallies

    def _is_blend(self, aggregate: Operation) -> bool:
        """Whether a sum or a mean over groups tells no more of one than a figure for them all would."""
        small = sum(not self._is_large(operand) for operand in aggregate.operands)
        is_of_many = small > _FEW_UNKNOWNS or (not small and len(aggregate.operands) > _MANY_GROUPS)
        return is_of_many or all(map(_is_weighted_by_size, aggregate.operands))


def _is_weighted_by_size(term: Term) -> bool:
    factors = term.operands if isinstance(term, Operation) and term.operator == "*" else [term]
    return any(isinstance(factor, Leaf) and factor.measure.function == "count" for factor in factors)


def _pooled(tallies: list[Tally]) -> Iterator[Tally]:
    """One tally for each quantity, over the rows of all these."""
    parts = defaultdict(list)
    for tally in tallies:
        parts[tally.of, tally.is_additive, tally.is_count].append(sx.all_of([tally.rows, tally.groups]))
    for (of, is_additive, is_count), rows in parts.items():
        yield Tally(of, sx.Or((*rows, sx.Boolean(False))), is_additive, is_count=is_count)


def _leaf_tallies(leaf: Leaf) -> Iterator[Tally]:
    measure = leaf.measure
    tests = sx.conjuncts(measure.of)
    of = closed(sx.all_of(test for test in tests if not sx.free_groups(test)), leaf.groups)
    groups = closed(sx.all_of(filter(sx.free_groups, tests)), leaf.groups)
    for side in measure.sides or [sx.TRUE]:
        rows = closed(sx.all_of([measure.given, side]), leaf.groups)
        yield Tally(of, rows, measure.function in _ADDITIVE, groups, measure.function == "count")


def sample_sizes(term: Term, is_of_own_group: bool = True) -> Iterator[int]:
    """The size of each sample in a term. Peers are left out, since they have results of their own."""
    if isinstance(term, Leaf):
        if isinstance(term.sample, Sample | OrderedSample | FittedSample):
            yield round(term.sample.draws)
        if isinstance(term.sample, OrderedSample):
            # A quantile near an end is the value of one of the few people there.
            tail = min(term.sample.level, 1 - term.sample.level)
            yield max(1, round(2 * tail * term.sample.draws))
        if term.measure.function == "count" and not (is_of_own_group and _is_of_whole_group(term.measure)):
            # The cell within which it counts is not known, but holds at least those who are counted.
            yield max(1, round(term.value or 0))
    elif isinstance(term, Operation) and not term.over:
        for operand in term.operands:
            yield from sample_sizes(operand, is_of_own_group)
    elif isinstance(term, Operation) and not term.over_peers and term.chosen is not None:
        yield from sample_sizes(term.operands[term.chosen], is_of_own_group=False)


def _is_of_whole_group(count: sx.Measure) -> bool:
    """Whether it counts a group's members, or those of them who meet one test."""
    return sum(not isinstance(test, sx.GroupVariable) for test in sx.conjuncts(count.of)) <= 1
