"""What an editor is told about a rule file. It reads the data, and never loads the model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from fairlogic.data.opening import needs_trust, open_table, own_data
from fairlogic.data.rows import RowFilter, Rows
from fairlogic.data.table import Table
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder, SpecialNames
from fairlogic.language.built_ins import BUILT_INS
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, listing
from fairlogic.language.parser import parse_statement, statement_spans
from fairlogic.language.printer import column_name, quoted, show
from fairlogic.language.program import Program, library, parse_program, path_of
from fairlogic.language.schema import Kind
from fairlogic.language.syntax_errors import STATEMENT_WORDS
from fairlogic.language.table_rules import lower_table_rules
from fairlogic.loading.loaded_policy import LoadedPolicy, Vocabulary
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.runtime.context import RunContext

_NAME = r"`(?:[^`\\\n]|\\.)*`|[^\W\d]\w*"
_MOST_SUGGESTED_VALUES = 200
_MOST_EXAMPLES = 8
# A column, then `==`, `!=` or an open set, and then perhaps the start of a value in quotes.
_BEFORE_VALUE = re.compile(rf"""({_NAME})\s*(?:[=!]=|in\s*\{{(?:[^}}]*,)?)\s*("[^"]*)?$""")
_BUILT_IN = {
    **{name: f"{call.usage}: {call.meaning}" for name, call in BUILT_INS.items() if call.meaning},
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
    """A completion. Its `text` replaces the `typed` characters before the cursor."""

    text: str
    kind: str
    detail: str = ""
    typed: int = 0


def diagnose(source: Source) -> list[Diagnostic]:
    """The errors and warnings of a rule file, as far as they show without its model."""
    try:
        program = parse_program(source)
        if program.predicates:
            loaded = load_policy(program, Request())
        elif program.data_path and not needs_trust(own_data(program)):
            loaded = _loaded_without_model(program, _table_of(program))
        else:
            return []
        loaded = bind_lines(loaded)
    except InputError as failure:
        return list(failure.diagnostics)
    return loaded.warnings


def _loaded_without_model(program: Program, table: Table) -> LoadedPolicy:
    """The policy bound to its table, with stand-ins for what a model would give."""
    plain = Binder(program, table, SpecialNames(inputs=()))
    has_rules = bool(program.all(st.Rule))
    rows = RowFilter.of(plain, weighted=True)(Rows(table))
    outputs: dict[str, sx.Expr] = {}
    if has_rules or program.one(st.Model) or not plain.defines("decision"):
        # With no decision in sight, the model is taken to come with the command.
        outputs = {
            "score": sx.SCORE,
            "prediction": sx.Output("prediction"),
            "decision": sx.compare(sx.SCORE, ">=", sx.number(0.5)),
        }
        rows = rows.with_values({sx.Output("prediction"): pl.repeat(None, rows.table.height, eager=True)})
    vocabulary = Vocabulary(rows.table, SpecialNames(outputs, inputs=()))
    binder = vocabulary.binder(program)
    if has_rules:
        lower_table_rules(binder)
    return LoadedPolicy(
        program=program,
        vocabulary=vocabulary,
        row_set=rows,
        context=RunContext(),
        diagnostics=(*plain.diagnostics, *binder.diagnostics),
    )


def _table_of(program: Program) -> Table:
    statement = program.one(st.Data)
    assert statement and statement.path
    path = path_of(statement.path)
    if path.is_file():
        return _opened(path, path.stat().st_mtime_ns, statement)
    return open_table(program, None)


@lru_cache(maxsize=4)
def _opened(_path: Path, _changed: int, statement: st.Data) -> Table:
    """The statement's table, kept between keystrokes. The path and its time serve only as the key."""
    return open_table(Program((statement,), (statement,), Source("", "")), None)


class Names:
    """The definitions and columns that a rule file can use.

    They come from the statements that parse, since the one being typed seldom does.
    """

    def __init__(self, source: Source) -> None:
        statements = []
        for span in statement_spans(source):
            with suppress(InputError):
                statements.append(parse_statement(span))
        program = Program(tuple(statements), tuple(statements), source)
        self._lets = [*program.all(st.Let), *library().values()]
        self._table: Table | None = None
        if program.data_path:
            with suppress(InputError):
                self._table = _table_of(program)

    def suggestions(self, before: str) -> Iterator[Suggestion]:
        """The completions for a line whose text up to the cursor is `before`."""
        comparison = _BEFORE_VALUE.search(before)
        if comparison and self._table and (name := self._column(comparison[1])):
            typed = len(comparison[2] or "")
            for value in _written_values(self._table, name, _MOST_SUGGESTED_VALUES):
                yield Suggestion(value, "value", typed=typed)
            return
        typed = len(_unfinished_name(before))
        is_first_word = not before[: len(before) - typed].strip()
        if is_first_word:
            for keyword in STATEMENT_WORDS:
                yield Suggestion(keyword, "keyword", typed=typed)
        for name in self._column_names():
            yield Suggestion(column_name(name), "column", typed=typed)
        for let in self._lets:
            yield Suggestion(let.name, "function", detail=show(let), typed=typed)
        for name, meaning in _BUILT_IN.items():
            yield Suggestion(name, "function", detail=meaning, typed=typed)

    def meaning(self, line: str, position: int) -> str | None:
        """What the name at `position` of `line` stands for, if it is known."""
        word = _name_at(line, position)
        if lets := [show(let) for let in self._lets if let.name == word]:
            return "\n".join([*lets, *([_BUILT_IN[word]] if word in BUILT_INS and word in _BUILT_IN else [])])
        if self._table and (name := self._column(word)):
            with suppress(InputError):
                kind = self._table.kind(name)
                examples = listing(_written_values(self._table, name, _MOST_EXAMPLES))
                return f"{word}: a column; each cell is {kind.value}, such as {examples}"
        return _BUILT_IN.get(word)

    def _column_names(self) -> Sequence[str]:
        if self._table is None:
            return ()
        return self._table.names

    def _column(self, written: str) -> str | None:
        """The column that is written so, with or without backticks."""
        return next((name for name in self._column_names() if written in (name, quoted(name, "`"))), None)


def _written_values(table: Table, name: str, most: int) -> Sequence[str]:
    """A column's commonest values, as a rule file writes them."""
    values = table.values(name)[:most]
    if table.kind(name) is Kind.TEXT:
        return list(map(quoted, values))
    return values


def _unfinished_name(before: str) -> str:
    """The part of a name that stands at the end of `before`."""
    is_in_backticks = before.count("`") % 2 == 1
    if is_in_backticks:
        return before[before.rindex("`") :]
    return re.split(r"\W", before)[-1]


def _name_at(line: str, position: int) -> str:
    for match in re.finditer(_NAME, line):
        if match.start() <= position <= match.end():
            return match[0]
    return ""
