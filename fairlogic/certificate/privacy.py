"""Keeps real rows out of a certificate, and finds the values that its pages must not quote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from fairlogic.certificate.comparison import MayDiffer, Signed
from fairlogic.certificate.folder import Json
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import column_name, show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.revealing import RevealingValue

_EXAMPLES = 3
_MOST_LISTED = 100
_FEW_VALUES = 8
# A number of so few digits, such as an age, marks nobody.
COMMON_DIGITS = 3
# A model's threshold may be a cell in single precision.
_SAME_NUMBER = 1e-6
# The keys of the facts that hold formulas made from the data.
_GROUP_KEYS = ("group", "rows", "reference")
_FORMULA_KEYS = (*_GROUP_KEYS, "formula", "input", "other", "domain", "from", "to")
_YEARS = range(1800, 2200)


@lru_cache(maxsize=65_536)
def parsed(formula: str) -> sx.Expr:
    """A formula of the facts. Text that does not parse stands for itself."""
    try:
        return parse_expression(formula)
    except InputError:
        return sx.Text(formula)


def key_of(literal: sx.Text | sx.Number) -> str:
    """A value as `rare_values` lists it. A number stands there without its sign."""
    return show(literal if isinstance(literal, sx.Text) else sx.Number(abs(literal.value)))


def literals_in(node: sx.Node) -> list[sx.Text | sx.Number]:
    """The texts and numbers that are written in a formula or a statement."""
    return [part for part in sx.walk(node) if isinstance(part, sx.Text | sx.Number)]


@dataclass(frozen=True, eq=False)
class Privacy:
    """What may be shown of a policy's rows. `with_rows` lets examples be real ones."""

    loaded: LoadedPolicy
    with_rows: bool
    _identifying: dict[str, bool] = field(default_factory=dict)
    _rare_cells: dict[str, pl.Series] = field(default_factory=dict)
    _columns: dict[sx.Expr, list[str]] = field(default_factory=dict)

    @property
    def _table(self) -> Table:
        return self.loaded.rows.table

    def examples(self, pairs: Sequence[Counterexample]) -> list[Json]:
        """The first few that are nobody's row. Those that a page may show come first."""
        if self.with_rows:
            return [pair.to_dict() for pair in pairs[:_EXAMPLES]]
        made_up = [pair for pair in pairs if not self._is_personal(pair)]
        made_up.sort(key=lambda pair: any(self._rare_in(sx.And((pair.input, pair.other or sx.TRUE)))))
        return [pair.to_dict() for pair in made_up[:_EXAMPLES]]

    def domain(self, formulas: Sequence[sx.Expr]) -> list[str | Json]:
        """The possible inputs. A long or identifying list of values is only counted."""
        return list(map(self._described, formulas))

    def revealing(self, values: Sequence[RevealingValue]) -> list[Json]:
        """Those that are not values of a column which names people."""
        return [value.to_dict() for value in values if not self.identifies(value.input)]

    def identifies(self, name: str) -> bool:
        """Whether a column is text that most rows have a value of their own in."""
        if name not in self._identifying:
            cells = self._table.columns([name]).to_series()
            is_varied = cells.n_unique() > max(_FEW_VALUES, len(cells) / 2)
            self._identifying[name] = cells.dtype == pl.String and is_varied
        return self._identifying[name] and not self.with_rows

    def rare_values(self, facts: Json) -> list[str]:
        """The values in the facts' formulas that few people have, and that the policy does not write."""
        if not self.loaded.min_cell:
            return []
        rare = {key for text in set(_formulas(facts, _FORMULA_KEYS)) for key in self._rare_in(parsed(text))}
        # The edges of bins of equal width lead to the lowest value and the highest.
        edges = (edge for text in set(_formulas(facts, _GROUP_KEYS)) for edge in _edges(parsed(text)))
        return sorted(rare | ({key_of(edge) for edge in edges if _is_telling(edge)} - self._written))

    def _described(self, formula: sx.Expr) -> str | Json:
        match formula:
            case sx.InSet(sx.Column(name), members) if len(members) > _MOST_LISTED or self.identifies(name):
                return {"column": column_name(name), "values": len(members)}
        return show(formula)

    def _is_personal(self, pair: Counterexample) -> bool:
        changed = set(sx.columns_read(pair.other) if pair.other else ())
        shared = sx.all_of(
            test for test in sx.conjuncts(pair.input) if changed.isdisjoint(sx.columns_read(test))
        )
        is_real = bool(self._table.evaluate(shared).cast(pl.Boolean).any())
        return is_real or any(map(self.identifies, sx.columns_read(pair.input)))

    @cached_property
    def _written(self) -> set[str]:
        rules = self.loaded.rules.statements if self.loaded.rules else ()
        statements = (*self.loaded.program.statements, *rules)
        return {key_of(literal) for statement in statements for literal in literals_in(statement)}

    def _rare_in(self, formula: sx.Expr) -> Iterator[str]:
        tests = (part for part in sx.walk(formula) if isinstance(part, sx.Compare | sx.InSet | sx.InRange))
        for test in tests:
            subjects = (own for own in sx.operands(test) if isinstance(own, sx.Name | sx.Column))
            names = [name for subject in subjects for name in self._columns_of(subject)]
            for literal in literals_in(test):
                if key_of(literal) not in self._written and any(self._is_rare(own, literal) for own in names):
                    yield key_of(literal)

    def _columns_of(self, subject: sx.Name | sx.Column) -> list[str]:
        """The columns that a name may take its value from, as a definition or as a column itself."""
        if subject not in self._columns:
            names = [subject.name, *sx.columns_read(self.loaded.binder().value(subject))]
            self._columns[subject] = [name for name in dict.fromkeys(names) if name in self._table.names]
        return self._columns[subject]

    def _is_rare(self, name: str, literal: sx.Text | sx.Number) -> bool:
        if isinstance(literal, sx.Text):
            cells = self._rare_cells_of(name)
            return cells.dtype == pl.String and literal.value in cells
        number = abs(float(literal.value))
        if not _is_telling(literal):
            return False
        cells = self._rare_cells_of(name)
        if not cells.dtype.is_numeric():
            return False
        return bool((np.abs(np.abs(cells.to_numpy()) - number) <= _SAME_NUMBER * number).any())

    def _rare_cells_of(self, name: str) -> pl.Series:
        """The values of a column that some row has but too few of the audited people do."""
        if name not in self._rare_cells:
            audited = self._table.columns([name]).to_series()
            counts = (
                pl.DataFrame({"value": audited, "people": self.loaded.rows.people()}).group_by("value").sum()
            )
            common = counts.filter(pl.col("people") >= self.loaded.min_cell)["value"]
            values = self._table.whole().columns([name]).to_series().drop_nulls().unique()
            rare = (
                values.filter(~values.is_in(common.drop_nulls().implode()))
                if self.loaded.min_cell
                else values[:0]
            )
            self._rare_cells[name] = rare
        return self._rare_cells[name]


def _is_telling(literal: sx.Number) -> bool:
    """Whether a number has enough digits to mark a person, which an age or a year has not."""
    number = abs(float(literal.value))
    return float(f"{number:.{COMMON_DIGITS}g}") != number and number not in _YEARS


def _edges(formula: sx.Expr) -> list[sx.Number]:
    tests = (own for own in sx.walk(formula) if isinstance(own, sx.Compare) and own.operators[0][0] in "<>")
    return [own for test in tests for own in literals_in(test) if isinstance(own, sx.Number)]


def _formulas(facts: Any, keys: Sequence[str], key: str = "") -> list[str]:
    """The texts under these keys, at any depth."""
    if isinstance(facts, dict):
        return [text for name, value in facts.items() for text in _formulas(value, keys, name)]
    if isinstance(facts, list):
        return [text for item in facts for text in _formulas(item, keys, key)]
    if isinstance(facts, Signed | MayDiffer):
        return _formulas(facts.value, keys, key)
    return [facts] if isinstance(facts, str) and key in keys else []
