"""How few people a figure rests on, which decides whether a page may show it."""

from __future__ import annotations

from collections.abc import Iterator

from fairlogic.language import syntax as sx
from fairlogic.measures.terms import FittedSample, Leaf, Operation, OrderedSample, Sample, Term


def sample_sizes(term: Term, is_of_own_group: bool = True) -> Iterator[int]:
    """The size of each sample in a term. Peers are left out, since they have results of their own."""
    if isinstance(term, Leaf):
        if isinstance(term.sample, Sample | OrderedSample | FittedSample):
            yield round(term.sample.draws)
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
