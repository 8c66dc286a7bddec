"""What an editor is told about a rule file. It reads the data, and never loads the model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from fairlogic.data.rows import choose_rows, open_table
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder, Context
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, listing
from fairlogic.language.parser import parse_statement, statement_spans
from fairlogic.language.printer import column_name, quoted, show
from fairlogic.language.program import Program, library, parse_program, path_of
from fairlogic.language.schema import Kind
from fairlogic.language.syntax_errors import STATEMENT_WORDS
from fairlogic.language.table_rules import lower_table_rules
from fairlogic.workflows.request import Request
from fairlogic.workflows.requirements import bind_lines
from fairlogic.workflows.study import Study, open_study

_NAME = r"`(?:[^`\\\n]|\\.)*`|[^\W\d]\w*"
_BEFORE_VALUE = re.compile(rf"""({_NAME})\s*(?:[=!]=|in\s*\{{(?:[^}}]*,)?)\s*("[^"]*)?$""")
_BUILT_IN = {
    "rate": "rate(formula given formula): the share of the rows for which it holds",
    "mean": "mean(x given formula)",
    "median": "median(x given formula)",
    "count": "count(formula): the number of rows",
    "share": "share(formula): the share of all rows",
    "missing": "missing(x): whether the cell is empty",
    "subgroups": "subgroups(5%): every combination of sensitive values with that share of the rows",
    "depends_on": "depends_on(sex): whether changing that alone can change the decision",
    "decision": "whether the decision is favourable",
    "label": "whether the truth is favourable",
    "score": "the probability of the favourable class",
}


@dataclass(frozen=True)
class Suggestion:
    """It replaces the `typed` characters before the cursor."""

    text: str
    kind: str
    detail: str = ""
    typed: int = 0


def diagnose(source: Source) -> list[Diagnostic]:
    try:
        program = parse_program(source)
        if program.predicates:
            study = open_study(program, Request())
        elif program.one(st.Data):
            study = _without_asking(program, _table_of(program))
        else:
            return []
        bind_lines(study)
    except InputError as failure:
        return list(failure.diagnostics)
    return study.diagnostics


def _without_asking(program: Program, table: Table) -> Study:
    plain, has_rules = Binder(program, table), bool(program.all(st.Rule))
    rows, outputs = choose_rows(table, plain), dict[str, sx.Expr]()
    if has_rules or program.one(st.Model) or not plain.defines("decision"):
        # With no decision in sight, the model is taken to come with the command.
        outputs = {
            "score": sx.SCORE,
            "prediction": sx.Output("prediction"),
            "decision": sx.compare(sx.SCORE, ">=", sx.number(0.5)),
        }
        rows = rows.with_values({sx.Output("prediction"): pl.repeat(None, rows.table.height, eager=True)})
    binder = Binder(program, rows.table, Context(outputs))
    if has_rules:
        lower_table_rules(binder)
    return Study(program, binder, rows, notes=plain.diagnostics)


def _table_of(program: Program) -> Table:
    statement = program.one(st.Data)
    assert statement is not None
    path = path_of(statement.path)
    return _opened(path, path.stat().st_mtime_ns, statement) if path.is_file() else open_table(program, None)


@lru_cache(maxsize=4)
def _opened(_path: Path, _changed: int, statement: st.Data) -> Table:
    return open_table(Program((statement,), (statement,), Source("", "")), None)


class Names:
    """From the statements that parse, since the one being typed seldom does."""

    def __init__(self, source: Source) -> None:
        statements = []
        for span in statement_spans(source):
            with suppress(InputError):
                statements.append(parse_statement(span))
        program = Program(tuple(statements), tuple(statements), source)
        self._lets, self._table = [*program.all(st.Let), *library().values()], None
        with suppress(InputError):
            self._table = _table_of(program) if program.one(st.Data) else None

    def suggestions(self, before: str) -> Iterator[Suggestion]:
        """For the text of the line up to the cursor."""
        if (found := _BEFORE_VALUE.search(before)) and self._table and (name := self._column(found[1])):
            is_text = self._table.kind(name) is Kind.TEXT
            for value in self._table.values(name)[:200]:
                yield Suggestion(quoted(value) if is_text else value, "value", typed=len(found[2] or ""))
            return
        word = re.search(r"`[^`]*$" if before.count("`") % 2 else r"\w*$", before)
        typed = len(word[0]) if word else 0
        if not before[: len(before) - typed].strip():
            yield from (Suggestion(keyword, "keyword", typed=typed) for keyword in STATEMENT_WORDS)
        yield from (
            Suggestion(column_name(name), "column", typed=typed)
            for name in (self._table.names if self._table else ())
        )
        yield from (Suggestion(let.name, "function", show(let), typed) for let in self._lets)
        yield from (Suggestion(name, "function", meaning, typed) for name, meaning in _BUILT_IN.items())

    def meaning(self, line: str, position: int) -> str | None:
        word = next(
            (found[0] for found in re.finditer(_NAME, line) if found.start() <= position <= found.end()), ""
        )
        if lets := [show(let) for let in self._lets if let.name == word]:
            return "\n".join(lets)
        if self._table and (name := self._column(word)):
            with suppress(InputError):
                kind, values = self._table.kind(name), self._table.values(name)
                shown = listing(map(quoted if kind is Kind.TEXT else str, values[:8]))
                return f"{word}: a column; each cell is {kind.value}, such as {shown}"
        return _BUILT_IN.get(word)

    def _column(self, written: str) -> str | None:
        names = self._table.names if self._table else ()
        return next((name for name in names if written in (name, quoted(name, "`"))), None)
