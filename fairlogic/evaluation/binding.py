"""Binds a whole program against its data, and raises all its errors at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairlogic.data.inputs import InputSpace
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import Diagnostic, counted, raise_errors, warning
from fairlogic.language.families import is_listed_family
from fairlogic.language.lines import Line, lower_line
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy

_NOT_IN_ASSUMPTIONS = (sx.Output, sx.Atom, sx.Exists, sx.DependsOn, sx.Measure, sx.Comprehension, sx.Probable)


def bind_lines(loaded: LoadedPolicy, without_label: bool = False) -> LoadedPolicy:
    """The policy with its `lines` bound, and with the warnings of that.

    `without_label` is for a batch whose truth is not known yet: lines that read it get no measures.
    """
    program = loaded.program
    binder = loaded.binder()
    lines = []
    for statement in program.statements:
        if not isinstance(statement, st.Require | st.Report | st.Let):
            continue
        is_skipped = without_label and _reads_label(statement, loaded)
        line = None if is_skipped else _bind(statement, binder)
        if not isinstance(statement, st.Let):
            lines.append(line or Line(statement, (), reads_label=True))
    binder.families.attributes()
    for data in filter(None, [program.one(st.Data)]):
        for name in data.cells.categories:
            binder.value(sx.Column(name, span=data.span))
    for assumption in program.all(st.Assume):
        _check_assumption(assumption, binder, loaded)
    if lines and program.predicates and binder.special_names.row_atom is None:
        binder.value(sx.Name("score", span=lines[0].statement.span))
    loaded = loaded.noting(binder.diagnostics)
    raise_errors(loaded.warnings)
    _check_some_input_is_possible(loaded)
    loaded = loaded.noting(_unknown_case_warnings(lines, loaded))
    label_columns = _label_columns(loaded)
    return replace(loaded, lines=tuple(_noting_label(line, label_columns) for line in lines))


def _bind(statement: st.Require | st.Report | st.Let, binder: Binder) -> Line | None:
    """A definition is bound only to find its mistakes, as far as it stands by itself."""
    if not isinstance(statement, st.Let):
        return lower_line(statement, binder)
    is_value = not statement.parameters and not is_listed_family(statement.body, binder.program)
    if is_value and not binder.program.predicates:
        binder.value(sx.Name(statement.name, span=statement.span))
    return None


def _reads_label(statement: st.Require | st.Report | st.Let, loaded: LoadedPolicy) -> bool:
    binder = loaded.binder()
    _bind(statement, binder)
    return binder.has_read_label


def _label_columns(loaded: LoadedPolicy) -> set[str]:
    binder = loaded.binder()
    if loaded.program.predicates or not binder.defines("label"):
        return set()
    return set(sx.columns_read(binder.value(sx.Name("label"))))


def _noting_label(line: Line, label_columns: set[str]) -> Line:
    """A line that reads the label's own columns reads the label, whatever it calls them."""
    read = {name for part in line.parts for name in sx.columns_read(part)}
    return replace(line, reads_label=True) if label_columns and label_columns <= read else line


def _unknown_case_warnings(lines: Sequence[Line], loaded: LoadedPolicy) -> Iterator[Diagnostic]:
    """As in SQL, `case` gives its last value to a row whose conditions are unknown, which is seldom meant."""
    parts = (part for line in lines for node in line.parts for part in sx.walk(node))
    for call in dict.fromkeys(
        part for part in parts if isinstance(part, sx.Call) and part.function == "case"
    ):
        *pairs, otherwise = call.arguments
        is_settled = sx.Or(tuple(pairs[::2]))
        if len(pairs) % 2 or sx.contains(is_settled, _NOT_IN_ASSUMPTIONS):
            continue
        if rows := loaded.row_set.count(sx.missing(is_settled)):
            message = f"`case` gives {show(otherwise)} to {counted(rows, 'row')} with unknown conditions"
            hint = (
                "to keep those missing, put a condition before the last value too; to mean it, use `default`"
            )
            yield warning(message, call.span, hint)


def _check_assumption(assumption: st.Assume, binder: Binder, loaded: LoadedPolicy) -> None:
    formula = binder.formula(assumption.formula)
    if sx.contains(formula, _NOT_IN_ASSUMPTIONS):
        binder.types.fail("`assume` describes the inputs, by their columns alone", assumption.formula.span)
    elif not sx.contains(formula, sx.Invalid) and (outside := loaded.row_set.count(sx.Not(formula))):
        message = f"this is false for {counted(outside, 'row')}, which are counted all the same"
        binder.types.diagnostics.append(warning(message, assumption.span, "to leave them out, use `where`"))


def _check_some_input_is_possible(loaded: LoadedPolicy) -> None:
    """Anything can be proved of no inputs at all. A real row shows that there is one; else one is drawn."""
    assumed = sx.all_of(loaded.formula(found.formula) for found in loaded.program.all(st.Assume))
    table = loaded.row_set.sample
    if assumed == sx.TRUE or table.evaluate(assumed).cast(pl.Boolean).any():
        return
    domain = loaded.domain(sx.columns_read(assumed))
    InputSpace(domain, table.columns(domain.columns)).uniform(1, np.random.default_rng(0))
