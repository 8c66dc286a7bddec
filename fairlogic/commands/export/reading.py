"""How an exported model reads its cells, and what it cannot be written with."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from fairlogic.data import dates
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, error
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind


@dataclass(frozen=True, eq=False)
class CellReading:
    """The kinds of a table's columns, its markers of a missing value, and whether text is trimmed."""

    table: Table
    markers: tuple[str, ...]
    trims: bool

    @property
    def number_markers(self) -> list[float]:
        """The markers that are numbers, which stand for every spelling of their number."""
        return (
            pl.Series(self.markers, dtype=pl.String)
            .cast(pl.Float64, strict=False)
            .drop_nulls()
            .drop_nans()
            .to_list()
        )

    def is_text(self, node: sx.Expr) -> bool:
        """Whether an expression is known to be text."""
        if sx.choices(node):
            return any(map(self.is_text, sx.choices(node)))
        return isinstance(node, sx.Text) or (
            isinstance(node, sx.Column) and self.table.kind(node.name) is Kind.TEXT
        )

    def is_formula(self, node: sx.Expr) -> bool:
        """Whether an expression is true or false by its form. A column of truth values is read as numbers."""
        if sx.choices(node):
            return any(map(self.is_formula, sx.choices(node)))
        return isinstance(node, (sx.Boolean, sx.Compare, sx.InSet, *sx.CONNECTIVES)) or sx.is_call(
            node, "missing"
        )

    def compares_text(self, left: sx.Expr, sign: str, right: sx.Expr) -> bool:
        """Whether a comparison is of text. Raises for one that is not simply of numbers or of equal text."""
        comparison = sx.compare(left, sign, right)
        sides = (left, right)
        if any(isinstance(side, sx.Number) and abs(side.value) > 2**53 for side in sides):
            raise unwritable(comparison, "its number has too many digits")
        if not any(map(self.is_text, sides)):
            return False
        has_date = any(
            isinstance(side, sx.Text) and dates.literal_form(side.value).has_dates for side in sides
        )
        if sign not in ("==", "!=") or has_date or all(map(self.table.is_dates, sides)):
            raise unwritable(comparison, "it compares dates, or the order of text")
        return True


def unwritable(
    node: sx.Expr, reason: str = "only comparisons, sets, arithmetic, `case` and `default` can be"
) -> InputError:
    """The refusal of a part of a rule."""
    return error(f"cannot export `{show(node)}`: {reason}", node.span, "compute it beforehand, as a column")
