"""Which of a model's classes are favourable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import closest, error, folded, listing
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.schema import column_keys
from fairlogic.predictors.protocol import Predictor


@dataclass(frozen=True)
class Favour:
    """What the policy says of the favourable class: in `favourable`, by its `label`, or by its `decision`."""

    model_name: str
    declared: sx.Expr | None
    label: sx.Expr | None
    # Whether the label's column holds nothing but 0 and 1, and so can speak of those classes.
    is_label_zero_one: bool = True
    # The classes that `let decision = prediction == 0` or the like names, or else the model itself.
    decided: tuple[Any, ...] = ()
    # A function's numbers are those of the favourable outcome, so its 1 is a yes.
    is_function: bool = False

    @staticmethod
    def of(predictor: Predictor, program: Program, label: sx.Expr | None, table: Table) -> Favour:
        """What `program` says of this model. `label` is bound to `table`."""
        statement = program.one(st.Model) or st.Model()
        columns = table.columns(sx.columns_read(label) if label else ())
        numbers = (column.cast(pl.Float64) for column in columns if column.dtype.is_numeric())
        return Favour(
            predictor.name,
            statement.favourable,
            label,
            is_label_zero_one=all(column.is_in([0.0, 1.0]).all() for column in numbers),
            decided=_classes_decided(program) or (predictor.favourable,),
            is_function=predictor.is_function,
        )

    def among(self, classes: Sequence[Any], is_complete: bool) -> tuple[Any, ...] | None:
        """The declared classes, or those that make `label` true, or else `decision`. Otherwise None.

        Unless the list `is_complete`, it has only the classes that the model was seen to give.
        """
        if self.declared is not None:
            items = self.declared.items if isinstance(self.declared, sx.Braces) else (self.declared,)
            return tuple(self._declared_class(item, classes, is_complete) for item in items)
        decided = tuple(class_ for class_ in classes if class_ in self.decided)
        if all(class_ in (0, 1) for class_ in classes):
            both = classes if isinstance(classes[0], bool) else [0, 1]
            by_label = self._by_label(both) if self.is_label_zero_one else None
            return by_label or ((1,) if self.is_function else decided or None)
        by_label = self._by_label(classes)
        return by_label if by_label or len(classes) == 1 else decided or None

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
        label = self.label
        values = list(classes)
        if isinstance(classes[0], str) and len(set(map(folded, classes))) == len(classes):
            # The label has the data's spellings, which may not be the model's.
            label = sx.rewrite(
                label, lambda part: sx.Text(folded(part.value)) if isinstance(part, sx.Text) else None
            )
            values = list(map(folded, classes))
        holds = Table(TableSource(pl.DataFrame({columns[0]: values}))).evaluate(label)
        if holds.dtype.is_numeric() and is_zero_one and set(holds) == {0, 1}:
            holds = holds.cast(pl.Boolean)
        if holds.dtype != pl.Boolean or (len(classes) > 1 and holds.all()):
            return None
        return tuple(class_ for class_, is_favourable in zip(classes, holds, strict=True) if is_favourable)


def _classes_decided(program: Program) -> tuple[Any, ...]:
    let = program.definitions.get(("decision", 0))
    match let and let.body:
        case sx.Compare((sx.Name("prediction"), value), ("==",)):
            values: Sequence[sx.Expr] = (value,)
        case sx.InSet(sx.Name("prediction"), members):
            values = members
        case _:
            values = ()
    return tuple(value.value for value in values if isinstance(value, sx.Text | sx.Number | sx.Boolean))


def class_names(classes: Sequence[Any]) -> list[str]:
    """The classes as a rule file writes them."""
    return [show(sx.literal(class_)) for class_ in classes]
