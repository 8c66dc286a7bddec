"""The aggregates over rows, each with what it needs counted, how it is read, and what engines may assume."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from fairlogic.language import syntax as sx
from fairlogic.measures import estimates
from fairlogic.measures.estimates import Estimate
from fairlogic.measures.groups import CubeCells, Group, as_bits
from fairlogic.measures.needs import Needs, is_formula, known
from fairlogic.measures.terms import Leaf
from fairlogic.runtime.arrays import Flags


@dataclass(frozen=True)
class Aggregate:
    """`read` is given the cells of the measure's `given`."""

    need: Callable[[sx.Measure, Needs], None]
    read: Callable[[sx.Measure, Mapping[str, Group], CubeCells, Flags], Estimate]
    # Whether it is a sum over rows or a quotient of two, which `infer` and the subgroup search can follow.
    is_made_of_sums: bool


def _need_mean(measure: sx.Measure, needs: Needs) -> None:
    if measure.function == "count" or is_formula(measure.of):
        needs.add_formulas([measure.of])
    else:
        needs.keys[known(measure.of)] = None
        needs.numbers[measure.of] = None


def _need_values(measure: sx.Measure, needs: Needs) -> None:
    needs.keys[measure.of] = None


AGGREGATES: dict[str, Aggregate] = {
    "count": Aggregate(_need_mean, estimates.count, is_made_of_sums=True),
    "mean": Aggregate(_need_mean, estimates.mean, is_made_of_sums=True),
    "median": Aggregate(_need_values, estimates.median, is_made_of_sums=False),
}


def needs_of(nodes: Iterable[sx.Node]) -> Needs:
    """What must be counted for the measures and the families in these bound expressions."""
    needs = Needs()
    for part in (part for node in nodes for part in sx.walk(node)):
        if isinstance(part, sx.Measure):
            needs.add_formulas([part.given])
            AGGREGATES[part.function].need(part, needs)
        else:
            needs.add_family(part)
    return needs


def read_leaf(measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells) -> Leaf:
    """One measure's value for these groups, over the cells in which it is known."""
    given, is_placed = cells.truth(measure.given, groups)
    estimate = AGGREGATES[measure.function].read(measure, groups, cells, given)
    return Leaf(
        value=estimate.value,
        measure=measure,
        groups=groups,
        support=as_bits(estimate.cells),
        left_out=as_bits(~is_placed | (given & ~estimate.cells)),
        sample=estimate.sample,
    )
