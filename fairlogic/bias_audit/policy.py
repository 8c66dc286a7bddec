"""Writes the policy of a bias audit from a table and the flags of `ll144`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairlogic.bias_audit.questions import Questions
from fairlogic.bias_audit.selection import (
    Selection,
    column_for,
    flags,
    missing_flags,
    repeated_people,
    selected_counts,
    uneven_blanks,
)
from fairlogic.certificate.pages.bias_audit import SELECTED
from fairlogic.data import guessing
from fairlogic.data.formats.workbooks import filled_sheets
from fairlogic.data.opening import kind_of, open_source
from fairlogic.data.rows import Rows, Weighting
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    Source,
    error,
    listing,
    raise_errors,
)
from fairlogic.language.printer import quoted, show, show_all
from fairlogic.language.program import Program, load_program, parse_program
from fairlogic.language.schema import Kind
from fairlogic.options import BiasAuditOptions, as_path
from fairlogic.runtime.version import shipped

# 6 RCNY 5-301 lets an audit leave out the ratio of a category under this share of the data.
_SMALLEST_SHARE = 0.02


@dataclass(frozen=True)
class AuditPolicy:
    """The policy that gives the law's tables for one spreadsheet, which `source` describes."""

    program: Program
    table: Table
    source: str
    warnings: Sequence[Diagnostic]
    # The columns that say who was selected.
    outcomes: Sequence[str]

    @classmethod
    def of(cls, audit: BiasAuditOptions) -> AuditPolicy:
        """Read the table and write its policy. Raises every doubt about the table at once."""
        data = as_path(audit.data)
        sheets = _sheets(data, audit)
        cells = st.Cells(sheet=sheets[0], more_sheets=tuple(sheets[1:])) if sheets else st.Cells()
        cells = replace(cells, missing=tuple(audit.missing))
        table = Table(open_source(data, cells=cells))
        copies = guessing.column(column_for("copies", audit.copies, [], table)) if audit.copies else None
        rows = Rows(table)
        if copies and table.kind(copies.name) is Kind.NUMBER:
            rows = Rows(table, Weighting(sx.Call("default", (copies, sx.number(0))), True, copies.name))
        statements, warnings = _policy(rows, audit)
        raise_errors(warnings)
        if cells != st.Cells() or copies:
            statements.insert(0, st.Data(sx.Text(data.name), weight=copies, copies=bool(copies), cells=cells))
        program = parse_program(Source("<ll144>", show_all(statements)))
        source = data.name + (
            f", {'sheets' if sheets[1:] else 'sheet'} {', '.join(sheets)}" if sheets else ""
        )
        source = audit.source or source
        if audit.count_repeats and any(repeated_people(table, None)):
            source += "; each row is an application, so a person who has several counts several times"
        decisions = (let for let in statements if isinstance(let, st.Let) and let.name == "decision")
        outcomes = [name for let in decisions for name in sx.columns_read(let)]
        return cls(program, table, source, warnings, outcomes)

    def with_flags(self, doubt: Diagnostic) -> Diagnostic:
        """A refusal whose hint gives flags, since the user has no policy to paste a line into."""
        return _with_flags(doubt, self.outcomes, self.table)


def _policy(rows: Rows, audit: BiasAuditOptions) -> tuple[list[st.Statement], list[Diagnostic]]:
    """The policy that gives the law's tables, and all the doubts and notes about the table."""
    table = rows.table
    questions = Questions(rows, audit.sex, audit.race, audit.hispanic, audit.unknown, audit.category)
    statements: list[st.Statement] = list(questions.definitions)
    diagnostics = list(questions.diagnostics)
    if audit.omit_small:
        statements.append(st.Let("smallest_share", (), sx.number(_SMALLEST_SHARE)))
    policies = []
    copies = rows.weighting.name if rows.weighting else None
    reports: list[st.Report] = []
    if counts := selected_counts(table, audit.selected, copies):
        assert copies is not None
        written = parse_program(Source("<ll144>", _of_counts(counts, copies, audit.omit_small)))
        statements += written.statements
        reports += written.all(st.Report)
    elif audit.selected or not audit.score:
        selection = Selection(audit.selected, audit.not_selected, audit.blanks, table)
        statements += selection.definitions
        diagnostics += selection.doubts()
        policies.append("nyc-ll144")
    if audit.score:
        score = column_for("score", audit.score, [], table)
        statements.append(st.Let("score", (), sx.Column(score)))
        diagnostics += () if audit.blanks == "left-out" else uneven_blanks(rows, score, questions.attributes)
        policies.append("nyc-ll144-scoring")
    statements += (st.Use(sx.Text(name)) for name in policies)
    reports += (
        own for name in policies for own in load_program(shipped("models") / f"{name}.fl").all(st.Report)
    )
    job = column_for("job", audit.job, [], table) if audit.job else None
    if not audit.count_repeats and not audit.copies:
        diagnostics += repeated_people(table, job)
    return [*statements, *(_by_job(job, reports) if job else ())], diagnostics


def _of_counts(selected: str, applicants: str, omit_small: bool) -> str:
    """The lines for a table whose rows say how many applied, and how many of those were selected."""
    share = f"{show(sx.Column(selected))} / {show(sx.Column(applicants))}"
    lines = [
        "sensitive sex, race",
        f"let selection_rate(g) = mean({share} given g)",
        f"let {SELECTED}(g) = count(g) * selection_rate(g)",
    ]
    for family in ("sex", "race", "sex * race"):
        lines.append(f"report count(g), {SELECTED}(g), selection_rate(g) for g in {family}")
        lines.append(
            f"report impact_ratio(g) for g in {family}" + " if share(g) >= smallest_share" * omit_small
        )
    return "\n".join(lines)


def _by_job(job: str, reports: Sequence[st.Report]) -> Iterator[st.Statement]:
    """The same tables for each job, and the number of its applicants."""
    if guessing.column(job) != guessing.column("job"):
        yield st.Let("job", (), guessing.column(job))
    each_job = sx.Loop("j", (sx.Name("job"),))
    for report in reports:
        yield replace(report, scope=replace(report.scope, loops=(each_job, *report.scope.loops)))
    yield st.Report((sx.Call("count", (sx.Name("j"),)),), st.Scope((each_job,)))


def _with_flags(doubt: Diagnostic, outcomes: Sequence[str], table: Table) -> Diagnostic:
    name = doubt.data.get("column", "")
    is_outcome = name in outcomes
    values = doubt.data.get("values", ())
    by_policy = 'if not, write a policy with   use "nyc-ll144"   that says so, and run `certify`'
    if doubt.code is Code.TABLE_OF_COUNTS:
        hint = f"if so, pass   --copies {shlex.quote(name)}   and if each is one person, rename that column"
    elif doubt.code is Code.POSSIBLE_MARKER and is_outcome:
        hint = (
            f"if they are to be in no rate, pass   {missing_flags(values)} --blanks left-out   "
            f"and if they were not selected,   {flags('not-selected', name, values)}"
        )
    elif doubt.code is Code.POSSIBLE_MARKER:
        hint = f"if so, pass   {missing_flags(values)}   and {by_policy}"
    elif doubt.code is Code.STRAY_TEXT and (words := table.words_among_numbers(name)):
        hint = f"it holds {listing(map(quoted, words))}; if that is no score, pass   {missing_flags(words)}"
    elif doubt.code is Code.TWO_WORDS and is_outcome:
        hint = (
            f"if so, pass   {flags('selected', name, values)}   "
            "and give any that is not selected with --not-selected"
        )
    elif doubt.code is Code.TWO_WORDS:
        hint = f"if so, spell them alike in the file, and {by_policy}"
    else:
        return doubt
    # The policy's lines would mean nothing to the user.
    return replace(doubt, hint=hint, at=doubt.at if isinstance(doubt.at, Place) else table.source.file)


def _sheets(data: Path, audit: BiasAuditOptions) -> Sequence[str]:
    """The sheets to read. Without --sheet, only one sheet of a workbook may list people."""
    if kind_of(data, None) != "workbook":
        if audit.sheet:
            raise error("this is no workbook, so it has no sheets", Place(str(data)), "leave out --sheet")
        return ()
    if audit.sheet:
        return audit.sheet
    filled = filled_sheets(data)
    if len(filled) == 1:
        return ()
    with_people = [sheet for sheet in filled if _may_list_people(data, sheet, audit)]
    if len(with_people) == 1:
        return with_people
    flags = " ".join(f"--sheet {shlex.quote(sheet)}" for sheet in with_people or filled)
    message = f"it is unclear which of the sheets {listing(map(quoted, with_people or filled))} to read"
    raise error(message, Place(str(data)), f"name each that lists people, as in   {flags}")


def _may_list_people(data: Path, sheet: str, audit: BiasAuditOptions) -> bool:
    """Whether it has a column for sex or race, or cannot be read and so is not known to lack one."""
    try:
        table = Table(open_source(data, cells=st.Cells(sheet=sheet)))
    except InputError:
        return True
    is_named = audit.sex in table.names or audit.race in table.names
    return is_named or (len(table.names) > 1 and bool(guessing.named(table, (*guessing.SEX, *guessing.RACE))))
