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
        return Disclosure(tuple(dict.fromkeys(_tallies(reduced))), reduced is not term, reduced.value)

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


def _tallies(term: Term) -> Iterator[Tally]:
    if isinstance(term, Leaf):
        yield from _leaf_tallies(term)
    elif isinstance(term, Operation) and not term.over:
        for operand in term.operands:
            yield from _tallies(operand)
    elif isinstance(term, Operation) and term.chosen is not None:
        yield from _tallies(term.operands[term.chosen])
    elif isinstance(term, Operation):
        # A sum or a mean over groups is about their rows together.
        pooled = defaultdict(list)
        for tally in (tally for operand in term.operands for tally in _tallies(operand)):
            pooled[tally.of, tally.is_additive, tally.is_count].append(sx.all_of([tally.rows, tally.groups]))
        for (of, is_additive, is_count), parts in pooled.items():
            yield Tally(of, sx.Or((*parts, sx.Boolean(False))), is_additive, is_count=is_count)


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
