"""The kinds of bound expressions, and the mistakes that only the data can show."""

from __future__ import annotations

import re
from dataclasses import replace

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, Span, closest, folded, listing, warning
from fairlogic.language.printer import quoted, show
from fairlogic.language.schema import Kind, Schema, column_key

_NUMERIC = (sx.Number, sx.Arithmetic, sx.Negate, sx.Measure, sx.Comprehension, sx.Atom)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class TypeChecker:
    """Collects diagnostics; a part that is wrong comes back as `Invalid`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.diagnostics: list[Diagnostic] = []
        self.assumed: set[tuple[str, str]] = set()
        # Rules applied to a new batch may name a value that the batch happens to lack.
        self.values_may_be_absent = False

    def fail(self, message: str, span: Span | None, hint: str = "") -> sx.Invalid:
        self.diagnostics.append(Diagnostic(message, span, hint))
        return sx.Invalid(span=span)

    def kind(self, node: sx.Expr) -> Kind:
        if isinstance(node, sx.Invalid):
            return Kind.ANY
        if isinstance(node, sx.Text | sx.Variable):
            return Kind.TEXT
        if isinstance(node, sx.Call) and node.function == "default":
            value, fallback = map(self.kind, node.arguments)
            return fallback if value is Kind.ANY else value
        if isinstance(node, sx.Call):
            return Kind.FORMULA if node.function == "missing" else Kind.NUMBER
        if isinstance(node, _NUMERIC) or node == sx.SCORE:
            return Kind.NUMBER
        if isinstance(node, sx.Column | sx.Output):
            return self.schema.kind(column_key(node) or "")
        return Kind.FORMULA

    def formula(self, node: sx.Expr) -> sx.Expr:
        """`node` where true or false is needed. A 0/1 column will do, and an atom is true from 0.5."""
        kind, column = self.kind(node), column_key(node)
        if kind is Kind.FORMULA or isinstance(node, sx.Invalid):
            return node
        if isinstance(node, sx.Atom):
            return sx.compare(node, ">=", sx.number(0.5))
        if isinstance(node, sx.Call) and node.function == "default" and kind is Kind.NUMBER:
            return self.default(self.formula(node.arguments[0]), node.arguments[1], node.span)
        is_data = column is not None and node != sx.SCORE and not isinstance(node, sx.Variable)
        if (
            column
            and is_data
            and (kind is Kind.ANY or (kind is Kind.NUMBER and self.schema.is_binary(column)))
        ):
            return sx.compare(node, "==", sx.number(1))
        if kind is Kind.TEXT and column and is_data:
            choices = listing(map(quoted, self.schema.values(column)))
            hint = f"compare it with `==` to one of its values: {choices}"
        else:
            hint = f"compare it, as in {show(node)} >= 0.5" if kind is Kind.NUMBER else ""
        return self.fail(f"{_named(node)} is {kind.value}, but true or false is needed here", node.span, hint)

    def numeric(self, node: sx.Expr) -> sx.Expr:
        """`node` where a number is needed. A formula about rows counts as 0 or 1."""
        kind = self.kind(node)
        if kind is Kind.TEXT:
            return self.fail(
                f"{_named(node)} is text, but a number is needed here", node.span, self._why_text(node)
            )
        if kind is Kind.FORMULA and sx.is_measured(node) and not sx.varies_by_row(node):
            return self.fail(
                "a comparison of measures is not a number", node.span, "compare measures after `if`"
            )
        return node

    def default(self, value: sx.Expr, fallback: sx.Expr, span: Span | None) -> sx.Expr:
        """`default(value, fallback)`, whose two sides are of one kind. 0 and 1 will do for false and true."""
        if sx.contains(value, sx.Invalid) or sx.contains(fallback, sx.Invalid):
            return sx.Invalid(span=span)
        if not sx.varies_by_row(value) or sx.free_groups(value) or sx.free_groups(fallback):
            return self.fail("`default` fills in a value of a row, not a measure or a group", span)
        if self.kind(value) is Kind.FORMULA and fallback in (sx.number(0), sx.number(1)):
            fallback = sx.Boolean(fallback == sx.number(1))
        elif self.kind(value) is Kind.FORMULA:
            fallback = self.formula(self._as_truth_value(fallback, value))
        elif self.kind(fallback) is Kind.FORMULA:
            value = self.formula(value)
        kinds = self.kind(value), self.kind(fallback)
        if Kind.ANY not in kinds and kinds[0] is not kinds[1]:
            message = f"{_named(value)} is {kinds[0].value}, but its default is {kinds[1].value}"
            return self.fail(message, span, self._mismatch_hint(value, fallback))
        return sx.Call("default", (value, fallback), span=span)

    def comparison(
        self, left: sx.Expr, operator: str, right: sx.Expr, span: Span | None
    ) -> tuple[sx.Expr, sx.Expr]:
        """Check one comparison, and give back its two sides."""
        left, right = self._as_truth_value(left, right), self._as_truth_value(right, left)
        kinds = {self.kind(left), self.kind(right)}
        if Kind.ANY in kinds:
            return left, right
        if Kind.TEXT in kinds and len(kinds) == 2:
            text, other = (left, right) if self.kind(left) is Kind.TEXT else (right, left)
            message = f"cannot compare {_named(text)}, which is text, with {_named(other)}, which is "
            hint = self._mismatch_hint(text, other)
            return self.fail(message + self.kind(other).value, span, hint), sx.Invalid()
        if kinds == {Kind.TEXT} and (mistake := self.schema.date_mistake(left, operator, right)):
            self.fail(mistake[0], span, mistake[1])
        elif operator in ("==", "!=", "="):
            self._check_value(left, right)
            self._check_value(right, left)
        elif kinds == {Kind.TEXT} and operator != "%" and not (self._is_date(left) and self._is_date(right)):
            hint = 'name the values, as in x in {"a", "b"}; dates are written 2024-01-31'
            hint = self._why_text(left) or self._why_text(right) or hint
            self.fail(f"text has no order for `{operator}`", span, hint)
        return left, right

    def _as_truth_value(self, node: sx.Expr, other: sx.Expr) -> sx.Expr:
        """A file's column of `True` and `False` is read as truth values, so `"True"` must match them."""
        if (
            isinstance(node, sx.Text)
            and self.kind(other) is Kind.FORMULA
            and folded(node.value) in ("true", "false")
        ):
            return sx.Boolean(folded(node.value) == "true", span=node.span)
        return node

    def _is_date(self, node: sx.Expr) -> bool:
        if isinstance(node, sx.Column):
            return all(map(_DATE.match, self.schema.values(node.name)))
        if isinstance(node, sx.Call) and node.function == "default":
            return all(map(self._is_date, node.arguments))
        return isinstance(node, sx.Text) and _DATE.match(node.value) is not None

    def _has_times(self, column: str) -> bool:
        """Whether a column has dates with a time of day, so that no cell need equal a day that it holds."""
        values = self.schema.values(column)
        return all(map(_DATE.match, values)) and not all(map(_DATE.fullmatch, values))

    def _why_text(self, node: sx.Expr) -> str:
        stray = self.schema.stray_text(node.name) if isinstance(node, sx.Column) else None
        return f"{show(node)} is read as text because {stray}" if stray else ""

    def _mismatch_hint(self, text: sx.Expr, other: sx.Expr) -> str:
        if isinstance(text, sx.Column):
            values = listing(map(quoted, self.schema.values(text.name)))
            return self._why_text(text) or f"its values are written in quotes: {values}"
        if isinstance(text, sx.Text) and re.fullmatch(r"-?\d+(\.\d+)?", text.value):
            return f"write {text.value} without quotes"
        return (
            "compare it with true or false"
            if self.kind(other) is Kind.FORMULA
            else "compare it with a number"
        )

    def _check_value(self, subject: sx.Expr, value: sx.Expr) -> None:
        if isinstance(subject, sx.Call) and subject.function == "default":
            if value != subject.arguments[1]:
                self._check_value(subject.arguments[0], value)
            return
        column = column_key(subject) if isinstance(subject, sx.Column | sx.Output) else None
        if column is None or subject == sx.SCORE:
            return
        if isinstance(value, sx.Text) and self._is_date(value) and self._has_times(column):
            return
        absent = f"no row has {show(value)} in {_named(subject)}"
        if isinstance(value, sx.Number) and value.value not in (0, 1) and not self.values_may_be_absent:
            if self.kind(subject) is Kind.FORMULA or not self.schema.has_value(column, float(value.value)):
                self.diagnostics.append(warning(absent, value.span))
        elif isinstance(value, sx.Text) and not (
            (column, value.value) in self.assumed or self.schema.has_value(column, value.value)
        ):
            present = self.schema.values(column)
            similar = closest(value.value, present)
            hint = (
                f"did you mean {quoted(similar)}?" if similar else f"it holds {listing(map(quoted, present))}"
            )
            found = Diagnostic(absent, value.span, hint)
            # With one value in all (nobody was hired), the other one cannot be looked up.
            excusable = self.values_may_be_absent or isinstance(subject, sx.Output)
            misspelt = similar is not None and folded(similar) == folded(value.value)
            if not misspelt and (excusable or (len(present) == 1 and similar is None)):
                found = replace(found, severity="warning")
            self.diagnostics.append(found)
        elif isinstance(value, sx.Text) and (twin := self.schema.twin(column, value.value)):
            message = f"{_named(subject)} also holds {quoted(twin)}, which does not count as {show(value)}"
            self.diagnostics.append(
                warning(message, value.span, "if they are one, spell them alike in the data")
            )


def _named(node: sx.Expr) -> str:
    text = show(node)
    return text if isinstance(node, sx.Text | sx.Number) or text.startswith("`") else f"`{text}`"
