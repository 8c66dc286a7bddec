"""How an exported model reads its cells, and what it cannot be written with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairlogic.data import dates, spellings, texts
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, refusal
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind

# The pairs of words that DuckDB's `read_csv` may take for true and false.
_TRUTH_WORDS = (("yes", "no"), ("t", "f"), ("y", "n"))


@dataclass(frozen=True)
class TextForm:
    """How a column's cells become the texts that the rules name."""

    # Whether letter case and spacing are ignored, and undeclared markers are known.
    is_folded: bool
    # The text that a cell stands for: by its exact spelling, where the policy names several, or else folded.
    exact: Mapping[str, str]
    folded: Mapping[str, str]
    # The folded cells that are missing.
    markers: Sequence[str]
    # The column's words for true and false, if it has such.
    truth_words: tuple[str, str] | None


@dataclass(frozen=True)
class NumberForm:
    """How a column's cells spell its numbers."""

    # One of `SPELLINGS`, or None if they need no more than a cast.
    spelling: str | None
    currencies: Sequence[str]
    is_single_precision: bool

    @property
    def decimal(self) -> str:
        """The decimal mark."""
        return self.spelling[0] if self.spelling else "."


@dataclass(frozen=True, eq=False)
class CellReading:
    """How `formula` reads the cells of `table`, and of other tables like it."""

    table: Table
    formula: sx.Expr

    @property
    def markers(self) -> list[str]:
        """The cells that are declared to be missing."""
        return [marker.strip() for marker in self.table.source.cells.missing]

    @property
    def trims(self) -> bool:
        """Whether even a text that is not folded loses its outer spaces."""
        return self.table.source.holds_only_text

    @property
    def number_markers(self) -> list[float]:
        """The markers that are numbers, which stand for every spelling of their number."""
        numbers = pl.Series(self.markers, dtype=pl.String).cast(pl.Float64, strict=False)
        return numbers.drop_nulls().drop_nans().to_list()

    @cached_property
    def text_forms(self) -> dict[str, TextForm]:
        """For each column that the formula reads, how it is read as text."""
        return {name: self._text_form(name) for name in sx.columns_read(self.formula)}

    def _text_form(self, name: str) -> TextForm:
        table = self.table
        literals = [own.value for own in self.compared_with(name) if isinstance(own, sx.Text)]
        named = texts.by_fold(dict.fromkeys(literals))
        words = next((pair for pair in _TRUTH_WORDS if named.keys() & set(pair)), None)
        if not table.source.interprets(name):
            return TextForm(False, {}, {}, [""], words)
        in_policy = texts.by_fold(table.named_texts(name))
        kept_apart = {key: own for key, own in in_policy.items() if len(own) > 1}
        merges = table.reading(name).merges
        exact = {text: text for own in kept_apart.values() for text in own}
        exact |= {text: shown for text, shown in merges.items() if shown in exact}
        folded = {key: table.spelling_of(name, own[0]) for key, own in (named | kept_apart).items()}
        markers = [marker for marker in texts.MARKERS if marker not in in_policy]
        return TextForm(True, exact, folded, markers, words)

    @cached_property
    def number_forms(self) -> dict[str, NumberForm]:
        """For each column that the formula reads, how it is read as numbers."""
        return {name: self._number_form(name) for name in sx.columns_read(self.formula)}

    def _number_form(self, name: str) -> NumberForm:
        own = self.table.whole().own(name)
        spelling = self.table.reading(name).spelling
        if not spelling or spelling[0] not in ".,":
            is_comma = self.table.source.cells.decimal == ","
            return NumberForm(", real" if is_comma else None, (), own.dtype == pl.Float32)
        signs = own.cast(pl.String).unique().str.extract(f"({spellings.CURRENCY})").drop_nulls().unique()
        return NumberForm(spelling, sorted(signs, key=lambda sign: (-len(sign), sign)), False)

    def widened(self, name: str) -> dict[float, float]:
        """For a 32-bit column: the numbers that it is compared with, under what they become in 64 bits."""
        if not self.number_forms[name].is_single_precision:
            return {}
        numbers = [float(own.value) for own in self.compared_with(name) if isinstance(own, sx.Number)]
        singles = [np.float32(number) for number in numbers if abs(number) < 1e38]
        return {float(own): float(str(own)) for own in singles if float(own) != float(str(own))}

    def compared_with(self, name: str) -> Iterator[sx.Expr]:
        """All that the formula compares a column with, through `case` and `default` too."""
        for part in sx.walk(self.formula):
            if isinstance(part, sx.Compare | sx.InSet):
                sides = [leaf for side in sx.children(part) for leaf in _alternatives(side)]
                if any(isinstance(side, sx.Column) and side.name == name for side in sides):
                    yield from sides

    def may_be_text(self, node: sx.Expr) -> bool:
        """Whether an expression is text, or a column with no value that nothing takes for a number."""
        if isinstance(node, sx.Column) and self.table.kind(node.name) is Kind.ANY:
            return not any(isinstance(own, sx.Number) for own in self.compared_with(node.name))
        return self.is_text(node)

    def is_text(self, node: sx.Expr) -> bool:
        """Whether an expression is known to be text."""
        if sx.choices(node):
            return any(map(self.is_text, sx.choices(node)))
        return isinstance(node, sx.Text) or (
            isinstance(node, sx.Column) and self.table.kind(node.name) is Kind.TEXT
        )

    def holds_truths(self, name: str) -> bool:
        """Whether a column's cells are true or false."""
        return self.table.kind(name) is Kind.FORMULA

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


def _alternatives(node: sx.Node) -> list[sx.Expr]:
    if choices := sx.choices(node):
        return [leaf for choice in choices for leaf in _alternatives(choice)]
    return [node] if isinstance(node, sx.Expr) else []


def unwritable(
    node: sx.Expr, reason: str = "only comparisons, sets, arithmetic, `round`, `case` and `default` can be"
) -> InputError:
    """The refusal of a part of a rule."""
    message = f"cannot export `{show(node)}`: {reason}"
    hint = "compute it beforehand, as a column"
    return InputError(refusal(Code.NOT_EXPORTABLE, message, node.span, hint, part=show(node)))
