"""The rows that a line leaves out for a missing value, and whether they are treated like the others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, counted, warning
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.measures.aggregates import read_leaf
from fairlogic.measures.groups import CubeCells, Group
from fairlogic.measures.intervals import simultaneous_intervals
from fairlogic.measures.needs import key_of
from fairlogic.measures.sample_sizes import sample_sizes
from fairlogic.measures.terms import Leaf, operate
from fairlogic.runtime.arrays import Flags

_ERROR_RATE = 0.05


@dataclass(frozen=True)
class Unplaced:
    """How many rows are left out, and their selection rate. `warning` is set if it differs beyond chance."""

    rows: int = 0
    rate: Fraction | None = None
    # The people whose decision is known, and so is in the rate.
    rated: int = 0
    warning: Diagnostic | None = None


def unplaced_rows(line: Line, cells: CubeCells, left_out: int, decision: sx.Expr | None) -> Unplaced:
    """`left_out` has the cells that the line's measures could not place. Those of its families join them."""
    is_unplaced = reduce(np.logical_or, _unknown_to_families(line, cells), cells.as_mask(left_out))
    rows = cells.rows(is_unplaced)
    if not rows or decision is None:
        return Unplaced(rows)
    own = _selection_rate(decision, is_unplaced, cells)
    others = _selection_rate(decision, ~is_unplaced, cells)
    unplaced = Unplaced(rows, own.value, min(sample_sizes(own), default=0))
    if own.value is None or others.value is None:
        return unplaced
    ((low, high),) = simultaneous_intervals([operate("-", [own, others])], _ERROR_RATE)
    if low <= 0 <= high:
        return unplaced
    message = (
        f"the selection rate of the {counted(rows, 'row')} left out for a missing value is "
        f"{float(own.value):.3g}, against {float(others.value):.3g} for the others, which is beyond chance"
    )
    attributes = (part for node in line.parts for part in sx.walk(node) if isinstance(part, sx.Attribute))
    names = (own.spelling for own in attributes if isinstance(own.spelling, sx.Name) and own.bins is None)
    name = next(map(show, names), "sex")
    hint = f'to judge them as a group, write for example   let {name} = default({name}, "Unknown")'
    return replace(unplaced, warning=warning(message, line.statement.span, hint))


def _unknown_to_families(line: Line, cells: CubeCells) -> Iterator[Flags]:
    for part in (part for node in line.parts for part in sx.walk(node)):
        if isinstance(part, sx.Attribute):
            yield cells.cube.key(key_of(part)).is_null().to_numpy()
        elif isinstance(part, sx.Terms):
            yield ~cells.truth(sx.Mentions(part.value, part.terms[0]), {})[1]
        elif isinstance(part, sx.Listed):
            yield from (~cells.truth(group, {})[1] for group in part.groups if not sx.free_groups(group))


def _selection_rate(decision: sx.Expr, members: Flags, cells: CubeCells) -> Leaf:
    group = Group(sx.TRUE, sx.TRUE, lambda: (members, np.ones_like(members)))
    return read_leaf(selection_rate_of(decision), {"g": group}, cells)


def selection_rate_of(decision: sx.Expr) -> sx.Measure:
    """The measure whose parts a line's cube needs for this."""
    return sx.Measure("mean", decision, sx.GroupVariable("g"))
