"""`ll144`: from a spreadsheet to the summary of a bias audit under NYC Local Law 144."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairlogic.certificate.build import certify
from fairlogic.commands.options import CertifyOptions
from fairlogic.data.rows import open_source
from fairlogic.data.table import Table
from fairlogic.editing import guessing
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Place, Source, closest, error, listing
from fairlogic.language.printer import quoted, show_all
from fairlogic.language.program import parse_program
from fairlogic.loading.request import Request
from fairlogic.results.certificates import CertifyResult
from fairlogic.runtime.context import RunContext

_TITLE = "Summary of a bias audit under NYC Local Law 144"
# 6 RCNY 5-301 lets an audit leave out the ratio of a category under this share of the data.
_SMALLEST_SHARE = 0.02


@dataclass(frozen=True)
class Audit:
    """The flags of `ll144`. A column that is None is guessed."""

    sex: str | None
    race: str | None
    selected: str | None
    score: str | None
    omit_small: bool
    source: str | None


@dataclass(frozen=True, repr=False)
class Summary(CertifyResult):
    """A certificate with no verdict, since the law sets no pass mark."""

    @property
    def exit_status(self) -> int:
        return 0

    @property
    def summary(self) -> str:
        return f"done: {self.counts}; the law sets no pass mark"


def summarise(data: Path, audit: Audit, out: Path, context: RunContext) -> Summary:
    """Write the summary of the table `data` in the folder `out`."""
    statements = _statements(Table(open_source(data)), audit, Place(str(data)))
    program = parse_program(Source("<ll144>", show_all(statements)))
    heading = CertifyOptions(title=_TITLE, source=audit.source or data.name)
    result = certify(program, Request(data, context=context), heading, out)
    return Summary(
        counts=result.counts,
        warnings=result.warnings,
        converged=result.converged,
        findings=result.findings,
        files=result.files,
    )


def _statements(table: Table, audit: Audit, place: Place) -> Iterator[st.Statement]:
    """The policy that gives the law's tables."""
    for attribute, given, words in (("sex", audit.sex, guessing.SEX), ("race", audit.race, guessing.RACE)):
        name = _column_for(attribute, given, guessing.named(table, words), table, place)
        if name != attribute:
            yield st.Let(attribute, (), guessing.column(name))
    if audit.omit_small:
        yield st.Let("smallest_share", (), sx.number(_SMALLEST_SHARE))
    if audit.selected or not audit.score:
        yield st.Let("decision", (), _selection(audit.selected or "", table, place))
        yield st.Use(sx.Text("nyc-ll144"))
    if audit.score:
        yield st.Let("score", (), sx.Column(_column_for("score", audit.score, [], table, place)))
        yield st.Use(sx.Text("nyc-ll144-scoring"))


def _selection(selected: str, table: Table, place: Place) -> sx.Expr:
    """The test for those selected, from a flag that is empty, COLUMN or COLUMN=VALUE."""
    if selected in table.names:
        given = selected
        value = ""
    else:
        given, _, value = selected.partition("=")
    name = _column_for("selected", given, guessing.decision_columns(table), table, place)
    if value:
        return guessing.selects(table, name, value)
    values = table.values(name)
    if not values:
        raise error(f"the column {quoted(name)} is empty", place, "name another with --selected")
    test = guessing.favourable(table, name, "decision", is_chosen=bool(given))
    if test is None:
        raise error(
            f"it is unclear which value of {quoted(name)} means selected",
            place,
            f"write --selected {name}=VALUE, with one of {listing(values)}",
        )
    return test


def _column_for(flag: str, given: str | None, guesses: Sequence[str], table: Table, place: Place) -> str:
    """The column that was given with `flag`, or else the only guess."""
    if not given:
        if len(guesses) == 1:
            return guesses[0]
        hint = f"name one of {listing(map(quoted, guesses or table.names), 30)}"
        raise error(f"it is unclear which column is --{flag}", place, hint)
    if given in table.names:
        return given
    if similar := closest(given, table.names):
        hint = f"did you mean {quoted(similar)}?"
    else:
        hint = f"name one of {listing(map(quoted, table.names), 30)}"
    raise error(f"there is no column {quoted(given)}", place, hint)
