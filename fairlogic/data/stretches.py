"""Numbers of which only the stretch between two cuts is known, because an engine counted them by that.

`score >= 0.5` needs no more than how many scores lie on each side. A part then has one number from each
stretch, so it must refuse any other question about the column.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

import polars as pl

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.program import Program

# By column. A cut is itself a stretch of one number.
Cuts = Mapping[str, frozenset[float]]


class TooCoarse(Exception):
    """The stretches do not answer a question. `needed` has the cuts that would, or None for every value."""

    def __init__(self, needed: Mapping[str, frozenset[float] | None]) -> None:
        super().__init__(needed)
        self.needed = needed


def check_answerable(nodes: Iterable[sx.Node], cuts: Cuts) -> None:
    """Raise `TooCoarse` unless the nodes only compare these columns with their cuts."""
    needed: dict[str, frozenset[float] | None] = {}
    for name, number in (pair for node in nodes for pair in _readings(node)) if cuts else ():
        if name in cuts and (number is None or number not in cuts[name]):
            known = needed.get(name, frozenset())
            needed[name] = None if number is None or known is None else known | {number}
    if needed:
        raise TooCoarse(needed)


def _readings(node: sx.Node) -> Iterator[tuple[str, float | None]]:
    """Each column with a number that it is compared with, or with None where it is read in another way."""
    if isinstance(node, sx.Column):
        yield node.name, None
        return
    parts = list(sx.children(node))
    others = [own for own in parts if not isinstance(own, sx.Number)]
    is_test = isinstance(node, sx.Compare | sx.InSet) or sx.is_call(node, "missing")
    if is_test and len(others) == 1 and isinstance(column := others[0], sx.Column):
        yield from ((column.name, float(own.value)) for own in parts if isinstance(own, sx.Number))
    else:
        yield from (pair for part in parts for pair in _readings(part))


def likely_cuts(program: Program, cells: st.Cells) -> frozenset[float]:
    """The markers, and the numbers that the policy compares a name with. Any that is missed costs a query."""
    settings = {sx.Name(name): let.body for (name, arity), let in program.definitions.items() if not arity}
    numbers = set(
        pl.Series(cells.missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    )
    for test in (part for statement in program.statements for part in sx.walk(statement)):
        sides = sx.operands(test) if isinstance(test, sx.Compare | sx.InSet | sx.InRange) else []
        if any(isinstance(side, sx.Name | sx.Column) and _number(side, settings) is None for side in sides):
            numbers.update(number for side in sides if (number := _number(side, settings)) is not None)
    return frozenset(numbers)


def _number(node: sx.Expr, settings: Mapping[sx.Name, sx.Expr]) -> float | None:
    match settings.get(node, node) if isinstance(node, sx.Name) else node:
        case sx.Number(value):
            return float(value)
        case sx.Negate(sx.Number(value)):
            return -float(value)
    return None


def stretch_of(numbers: pl.Series, cuts: Collection[float]) -> pl.Series:
    """The place of each number's stretch, counted from 0. A blank has none."""
    numbers = numbers.cast(pl.Float64)
    edges = pl.Series(sorted(cuts), dtype=pl.Float64)
    places = edges.search_sorted(numbers, "left") + edges.search_sorted(numbers, "right")
    return places.set(numbers.is_null(), None)
