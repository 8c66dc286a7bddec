"""Replaces a measure inside a formula about rows, as in `score > median(score)`, by its value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.measures.outcomes import OpenMeasure
from fairlogic.measures.terms import Term, why_undefined


@dataclass
class Settler:
    """`measured` takes a measure that names no group over all the rows, and `ladder` orders them."""

    measured: Callable[[sx.Expr], Term]
    ladder: Callable[[sx.Expr], sx.Ladder]
    _values: dict[sx.Expr, sx.Expr] = field(default_factory=dict)

    def in_measures(self, node: sx.N) -> sx.N:
        """Part of a line, with the measures inside its measures and its families settled."""
        return sx.rewrite(node, self.settle)

    def in_rows(self, node: sx.Expr) -> sx.Expr:
        """An expression about rows, with every measure in it settled."""

        def value(part: sx.Node) -> sx.Expr | None:
            return self._value(part) if isinstance(part, sx.Measure | sx.Comprehension) else None

        return sx.rewrite(node, value)

    def settle(self, part: sx.Node) -> sx.Node | None:
        """The replacement for one node of a line, or None to look further down."""
        if isinstance(part, OpenMeasure):
            part = replace(
                part, ends=tuple(map(self.in_measures, part.ends)), doubt=self.in_measures(part.doubt)
            )
        if isinstance(part, sx.Measure):
            return replace(
                part,
                of=self.in_rows(part.of),
                given=self.in_rows(part.given),
                sides=tuple(map(self.in_rows, part.sides)),
                arguments=tuple(map(self.in_rows, part.arguments)),
            )
        return self.in_rows(part) if isinstance(part, sx.Attribute | sx.Listed) else None

    def _value(self, measure: sx.Expr) -> sx.Expr:
        if (
            measure not in self._values
            and isinstance(measure, sx.Measure)
            and measure.function == "standings"
        ):
            self._values[measure] = sx.Standings(self.ladder(self.in_rows(measure.of)))
        if measure not in self._values:
            if sx.free_groups(measure):
                raise error("a measure inside a formula about rows cannot depend on a group", measure.span)
            if sx.contains(measure, sx.Subgroups):
                raise error("a measure inside a formula about rows cannot search subgroups", measure.span)
            term = self.measured(self.in_measures(measure))
            if term.value is None:
                raise error(f"`{show(measure)}` is undefined: {why_undefined(term)}", measure.span)
            self._values[measure] = sx.Number(term.value)
        return self._values[measure]
