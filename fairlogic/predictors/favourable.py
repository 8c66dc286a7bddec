"""Which of a model's classes are favourable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import closest, error, listing
from fairlogic.language.printer import show
from fairlogic.language.schema import column_keys


@dataclass(frozen=True)
class Favour:
    """What the policy says of the favourable class: in `favourable`, and by its `label`."""

    model_name: str
    declared: sx.Expr | None
    label: sx.Expr | None

    def among(self, classes: Sequence[Any], is_complete: bool) -> tuple[Any, ...] | None:
        """The declared classes, or those that make `label` true, or 1 for a 0/1 model. Otherwise None.

        Unless the list `is_complete`, it has only the classes that the model was seen to give.
        """
        if self.declared is not None:
            items = self.declared.items if isinstance(self.declared, sx.Braces) else (self.declared,)
            return tuple(self._declared_class(item, classes, is_complete) for item in items)
        if all(class_ in (0, 1) for class_ in classes):
            by_label = self._by_label(classes if isinstance(classes[0], bool) else [0, 1])
            return by_label if by_label and len(by_label) == 1 else (1,)
        by_label = self._by_label(classes)
        return by_label if by_label or len(classes) == 1 else None

    def _declared_class(self, item: sx.Expr, classes: Sequence[Any], is_complete: bool) -> Any:
        if not isinstance(item, sx.Text | sx.Number | sx.Boolean):
            raise error("a class is a number, text in quotes, true or false", item.span)
        value = float(item.value) if isinstance(item, sx.Number) else item.value
        names = class_names(classes)
        similar = closest(show(item), names)
        # A function that favours nobody never shows its favourable class.
        may_be_unseen = not is_complete and len(classes) == 1 and similar is None
        if value not in classes and not may_be_unseen:
            hint = f"did you mean {similar}?" if similar else f"its classes are {listing(names)}"
            raise error(f"the model {self.model_name} has no class {show(item)}", item.span, hint)
        return value

    def _by_label(self, classes: Sequence[Any]) -> tuple[Any, ...] | None:
        """None unless `label` is a test of one column, whose values are of the classes' kind."""
        if self.label is None or sx.is_measured(self.label) or sx.contains(self.label, sx.Invalid):
            return None
        columns = sx.columns_read(self.label)
        literals = {type(part) for part in sx.walk(self.label) if isinstance(part, sx.Text | sx.Number)}
        is_zero_one = all(class_ in (0, 1) for class_ in classes)
        if len(columns) != 1 or column_keys(self.label) != columns:
            return None
        if literals != {type(sx.literal(classes[0]))} and not (is_zero_one and sx.Text not in literals):
            return None
        holds = Table(TableSource(pl.DataFrame({columns[0]: classes}))).evaluate(self.label)
        if holds.dtype.is_numeric() and is_zero_one and set(holds) == {0, 1}:
            holds = holds.cast(pl.Boolean)
        if holds.dtype != pl.Boolean or (len(classes) > 1 and holds.all()):
            return None
        return tuple(class_ for class_, is_favourable in zip(classes, holds, strict=True) if is_favourable)


def class_names(classes: Sequence[Any]) -> list[str]:
    """The classes as a rule file writes them."""
    return [show(sx.literal(class_)) for class_ in classes]
