"""`ll144`: from a spreadsheet to the summary of a bias audit under NYC Local Law 144."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fairlogic.certificate.folder import CertifyResult, certify
from fairlogic.data.rows import open_source
from fairlogic.data.table import Table
from fairlogic.editing import guessing
from fairlogic.hlmrf.effort import Effort
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Place, Source, closest, error, listing
from fairlogic.language.printer import quoted, show_all
from fairlogic.language.program import parse_program
from fairlogic.workflows.certify import Certifying
from fairlogic.workflows.request import Request

_TITLE = "Summary of a bias audit under NYC Local Law 144"


@dataclass(frozen=True)
class Audit:
    sex: str | None
    race: str | None
    selected: str | None
    score: str | None
    omit_small: bool
    source: str | None


@dataclass(frozen=True, repr=False)
class Summary(CertifyResult):
    """The law sets no pass mark."""

    @property
    def exit_status(self) -> int:
        return 0

    @property
    def summary(self) -> str:
        return f"done: {self.counts}; the law sets no pass mark"


def summarise(data: Path, asked: Audit, out: Path, effort: Effort) -> Summary:
    table, place = Table(open_source(data)), Place(str(data))

    def found(flag: str, given: str | None, words: Iterable[str]) -> str:
        names = guessing.named(table, words) if given is None else [given] * (given in table.names)
        if len(names) == 1:
            return names[0]
        similar = closest(given, table.names) if given else None
        problem = (
            f"there is no column {quoted(given)}" if given else f"it is unclear which column is --{flag}"
        )
        raise error(
            problem,
            place,
            f"did you mean {quoted(similar)}?"
            if similar
            else f"name one of {listing(map(quoted, names or table.names), 30)}",
        )

    sex, race = found("sex", asked.sex, guessing.SEX), found("race", asked.race, guessing.RACE)
    statements: list[st.Statement] = [
        st.Let(own, (), guessing.column(name)) for own, name in (("sex", sex), ("race", race)) if own != name
    ]
    statements += [st.Let("smallest_share", (), sx.number(0.02))] * asked.omit_small
    if asked.selected or not asked.score:
        given, _, value = (
            (asked.selected, "", "")
            if asked.selected in table.names
            else (asked.selected or "").partition("=")
        )
        name = found("selected", given or None, guessing.DECISIONS)
        test, is_clear = (
            (guessing.equals(table, name, value), True)
            if value or not table.values(name)
            else guessing.favourable(table, name)
        )
        if not is_clear:
            raise error(
                f"it is unclear which value of {quoted(name)} means selected",
                place,
                f"write --selected {name}=VALUE, with one of {listing(table.values(name))}",
            )
        statements += [st.Let("decision", (), test), st.Use(sx.Text("nyc-ll144"))]
    if asked.score:
        statements += [
            st.Let("score", (), sx.Column(found("score", asked.score, ()))),
            st.Use(sx.Text("nyc-ll144-scoring")),
        ]
    program = parse_program(Source("<ll144>", show_all(statements)))
    result = certify(
        program, Request(data, effort=effort), Certifying(_TITLE, asked.source or data.name), out
    )
    return Summary(result.counts, result.warnings, result.converged, result.findings, (), result.files)
